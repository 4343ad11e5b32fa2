#include "rules/resource.h"

#include <stdio.h>

#include "common/text.h"
#include "rules/glob.h"
#include "rules/name.h"

enum {
    QUAD_PARTS = 4,
};

static const struct slice geo_prefixes[] = {
    [GEO_COUNTRY] = SLICE_INIT("country:"),
    [GEO_ASN] = SLICE_INIT("asn:"),
};

static bool refuse(struct slice text, const char *fault, struct error *err)
{
    return FAIL_INVALID(err, "'%s' is not a valid resource: %s", SHOWN(text), fault);
}

static bool refuse_url(struct slice text, struct error *err)
{
    size_t scheme_end = slice_find(text, SLICE("://"));
    struct slice host;
    struct slice path;
    struct slice query;
    slice_cut(slice_skip(text, scheme_end == SIZE_MAX ? 0 : scheme_end + 3), '?', &host, &query);
    slice_cut(host, '/', &host, &path);
    return FAIL_INVALID(err,
                        "'%s' is a URL, and a resource is only a host; write %s. To cover only "
                        "some requests, `policyctl allow network` and `deny network` take "
                        "--method GET --path '/%s'",
                        SHOWN(text), SHOWN(host), path.len ? SHOWN(path) : "**");
}

static bool read_ports(struct slice ports, struct resource *resource)
{
    resource->has_port = true;
    if (slice_equal(ports, SLICE("*")))
        return true;
    struct slice first_text;
    struct slice last_text;
    uint64_t first;
    uint64_t last;
    if (!slice_cut(ports, '-', &first_text, &last_text))
        last_text = first_text;
    if (!slice_to_uint(first_text, UINT16_MAX, &first) ||
        !slice_to_uint(last_text, UINT16_MAX, &last) || first == 0 || first > last)
        return false;
    resource->first_port = (uint16_t)first;
    resource->last_port = (uint16_t)last;
    return true;
}

/* `suffix` is all that follows the host. */
static bool read_suffix(struct slice text, struct slice suffix, struct resource *resource,
                        struct error *err)
{
    if (suffix.len == 0 || (suffix.ptr[0] == ':' && read_ports(slice_skip(suffix, 1), resource)))
        return true;
    return refuse(text,
                  "it has a bad port; write one from 1 to 65535, a rising range like :8000-8999, "
                  "or :*",
                  err);
}

static bool read_cidr(struct slice text, struct resource *resource, struct error *err)
{
    resource->kind = RESOURCE_CIDR;
    return cidr_parse(text, &resource->cidr, err);
}

static bool read_bare_ipv6(struct slice text, struct resource *resource, struct error *err)
{
    struct slice base;
    struct slice length;
    struct address address;
    bool has_length = slice_cut(text, '/', &base, &length);
    if (!address_parse(base, &address))
        return refuse(text, "it has too many colons; write host:port, or [2001:db8::1]:443", err);
    if (!has_length)
        return FAIL_INVALID(err, "'%s' is a bare IPv6 address, which may hide a port; write [%s]",
                            SHOWN(text), SHOWN(text));
    if (slice_has(length, ':'))
        return refuse(text, "an IPv6 prefix with a port needs brackets, as in [2001:db8::/32]:443",
                      err);
    return read_cidr(text, resource, err);
}

/* Reads 10.1.*.* as 10.1.0.0/16. */
static bool read_starred_quad(struct slice pattern, struct resource *resource)
{
    char quad[sizeof "255.255.255.255"];
    if (!slice_to_string(pattern, quad, sizeof quad))
        return false;
    unsigned stars = 0;
    for (size_t end = pattern.len; end && quad[end - 1] == '*'; end -= min_size(end, 2)) {
        if (end > 1 && quad[end - 2] != '.')
            return false;
        quad[end - 1] = '0';
        stars++;
    }
    struct address address;
    if (stars > QUAD_PARTS || !address_parse(slice_of(quad), &address))
        return false;
    resource->kind = RESOURCE_CIDR;
    resource->cidr = cidr_around(&address, ADDRESS_BITS - 8 * stars);
    return true;
}

/* Such as 10.1.* or 10.0.0.1?, which as globs would miss the addresses and match 10.1.example. */
static bool is_meant_for_addresses(const char *pattern)
{
    return name_ends_in_number(slice_of(pattern)) ||
           (pattern[strspn(pattern, "0123456789.*?[]!-")] == '\0' &&
            strpbrk(pattern, "0123456789"));
}

static const char *read_glob(struct slice pattern, struct resource *resource)
{
    if (slice_equal(pattern, SLICE("*")))
        return "a bare '*' is ambiguous; write '**' for every host";
    if (read_starred_quad(pattern, resource))
        return NULL;
    const char *fault = glob_fault(pattern);
    if (fault)
        return fault;
    resource->kind = slice_equal(pattern, SLICE("**")) ? RESOURCE_EVERYTHING : RESOURCE_GLOB;
    memcpy(resource->name, pattern.ptr, pattern.len);
    if (is_meant_for_addresses(resource->name))
        return "a glob never matches an address; write a CIDR like 10.1.0.0/16, or 10.1.*.*";
    return NULL;
}

static void set_host(struct resource *resource, const struct host *host)
{
    resource->kind = host->is_address ? RESOURCE_CIDR : RESOURCE_NAME;
    if (host->is_address)
        resource->cidr = cidr_around(&host->address, ADDRESS_BITS);
    else
        memcpy(resource->name, host->text, host->length);
}

static bool read_name(struct slice text, struct slice typed, struct resource *resource,
                      struct error *err)
{
    char storage[NAME_TYPED_SIZE];
    struct slice name;
    struct host host;
    if (!name_to_ascii(typed, storage, &name, err))
        return false;
    /* Squid and NO_PROXY mean subdomains by this, which merely dropping the dot would lose. */
    if (name.len > 1 && name.ptr[0] == '.')
        return refuse(text, "it starts with a dot; for subdomains write one like **.example.com",
                      err);
    if (glob_has_wildcard(name)) {
        const char *fault = read_glob(name_without_final_dot(name), resource);
        return !fault || refuse(text, fault, err);
    }
    if (!host_parse(name, &host, err))
        return false;
    set_host(resource, &host);
    return true;
}

/* A slash belongs to a prefix only if an address stands before it. */
static bool is_url(struct slice text)
{
    struct slice base;
    struct slice rest;
    struct address address;
    if (!slice_cut(text, '/', &base, &rest))
        return false;
    base = slice_skip(base, slice_starts_with(base, SLICE("[")));
    return !address_parse(base, &address) || rest.len == 0 || !ascii_is_digit(rest.ptr[0]);
}

/* An `@` after the first slash is the path's, unless what stands before that slash is no host and
 * port: a password can hold a slash. */
static bool has_user(struct slice text)
{
    size_t scheme_end = slice_find(text, SLICE("://"));
    struct slice authority, host, port, path;
    uint64_t number;
    slice_cut(slice_skip(text, scheme_end == SIZE_MAX ? 0 : scheme_end + 3), '/', &authority,
              &path);
    return slice_has(authority, '@') ||
           (slice_has(path, '@') && slice_cut(authority, ':', &host, &port) &&
            !slice_to_uint(port, UINT16_MAX, &number));
}

/* Why no name could match: it has a character that only a list or a URL would. Or NULL. */
static const char *regex_stray_character(struct slice text)
{
    char closer = 0;
    for (size_t i = 0; i < text.len; i++) {
        bool escaped = text.ptr[i] == '\\' && i + 1 < text.len;
        i += escaped;
        char c = text.ptr[i];
        if (c == '/' && closer != ']')
            return "a name has no '/'; match the name alone, and give a path with --path";
        if (c == ',' && !closer)
            return "a name has no comma; give each resource by itself, or join patterns with '|'";
        if (escaped)
            continue;
        if (c == closer && text.ptr[i - 1] != ':') /* ":]" ends only a named class */
            closer = 0;
        else if (!closer && (c == '[' || c == '{'))
            closer = c == '[' ? ']' : '}';
    }
    return NULL;
}

static bool read_regex(struct slice text, struct resource *resource, struct error *err)
{
    resource->kind = RESOURCE_REGEX;
    if (text.len > HOST_NAME_LIMIT)
        return refuse(text, "a name's regular expression has at most 250 bytes; split it", err);
    if (!regex_check(text, err))
        return false;
    const char *stray = regex_stray_character(text);
    if (stray)
        return refuse(text, stray, err);
    memcpy(resource->name, text.ptr, text.len);
    const char *colon = strrchr(resource->name + strlen(REGEX_PREFIX), ':');
    if (colon && read_ports(slice_of(colon + 1), &(struct resource){0}))
        return refuse(text, "a regular expression covers every port; leave the port out", err);
    return true;
}

bool country_parse(struct slice letters, uint32_t *value)
{
    uint32_t packed = 0;
    if (letters.len != 2)
        return false;
    for (size_t i = 0; i < letters.len; i++) {
        char letter = ascii_lower(letters.ptr[i]);
        if (letter < 'a' || letter > 'z')
            return false;
        packed = packed << 8 | (uint32_t)(letter - 'a' + 'A');
    }
    *value = packed;
    return true;
}

void country_format(uint32_t value, char out[3])
{
    out[0] = (char)(value >> 8);
    out[1] = (char)value;
    out[2] = '\0';
}

/* These two return the fault, or NULL. */
static const char *read_country(struct slice code, struct resource *resource)
{
    if (slice_equal_fold(code, SLICE("UK")))
        return "the databases have no UK; write country:GB";
    if (!country_parse(code, &resource->region.value))
        return "a country is its two-letter ISO code; write one like country:DE";
    country_format(resource->region.value, stpcpy(resource->name, "country:"));
    return NULL;
}

static const char *read_asn(struct slice digits, struct resource *resource)
{
    uint64_t number;
    if (!slice_to_uint(digits, UINT32_MAX, &number) || number == 0)
        return "an AS number is from 1 to 4294967295; write one like asn:13335";
    resource->region.value = (uint32_t)number;
    (void)snprintf(resource->name, sizeof resource->name, "asn:%u", resource->region.value);
    return NULL;
}

static bool read_region(struct slice text, enum geo_field field, struct resource *resource,
                        struct error *err)
{
    struct slice rest = slice_skip(text, geo_prefixes[field].len);
    struct slice value = slice_head(rest, slice_find(rest, SLICE(":")));
    resource->kind = RESOURCE_GEO;
    resource->region.field = field;
    const char *fault = (field == GEO_COUNTRY ? read_country : read_asn)(value, resource);
    return fault ? refuse(text, fault, err)
                 : read_suffix(text, slice_skip(rest, value.len), resource, err);
}

bool resource_text_is_geo(const char *text, enum geo_field field)
{
    return strncmp(text, geo_prefixes[field].ptr, geo_prefixes[field].len) == 0;
}

bool resource_parse(struct slice text, struct resource *resource, struct error *err)
{
    *resource = (struct resource){.first_port = 1, .last_port = UINT16_MAX};
    if (has_user(text))
        return FAIL_INVALID(err, "a resource holds a user name or a password, so it is not shown; "
                                 "write only the host that follows the '@'");
    if (regex_is_meant(text))
        return read_regex(text, resource, err);
    for (enum geo_field field = GEO_COUNTRY; field < GEO_FIELD_COUNT; field++) {
        if (slice_equal_fold(slice_head(text, geo_prefixes[field].len), geo_prefixes[field]))
            return read_region(text, field, resource, err);
    }
    if (is_url(text))
        return refuse_url(text, err);

    struct slice host;
    struct slice rest;
    /* A glob can start with a bracket too, but has no colon inside it. */
    if (slice_starts_with(text, SLICE("[")) && slice_cut(text, ']', &host, &rest) &&
        slice_has(host, ':'))
        return read_cidr(slice_skip(host, 1), resource, err) &&
               read_suffix(text, rest, resource, err);
    slice_cut(text, ':', &host, &rest);
    if (slice_has(rest, ':'))
        return read_bare_ipv6(text, resource, err);
    if (host.len == 0)
        return refuse(text, "it has no host; write one like example.com, or '**' for all", err);
    if (!read_suffix(text, slice_skip(text, host.len), resource, err))
        return false;
    return slice_has(host, '/') ? read_cidr(host, resource, err)
                                : read_name(text, host, resource, err);
}

/* Returns the end of what it wrote. */
static char *format_cidr(const struct resource *resource, char *out)
{
    const struct cidr *cidr = &resource->cidr;
    bool single = cidr->bits == ADDRESS_BITS;
    bool brackets = !address_is_ipv4(&cidr->base) && (single || resource->has_port);
    char text[CIDR_TEXT_SIZE];
    out = stpcpy(out, brackets ? "[" : "");
    out = stpcpy(out, single ? address_format(&cidr->base, text) : cidr_format(cidr, text));
    return stpcpy(out, brackets ? "]" : "");
}

/* Whether the name and a colon would read as the start of another form, as `re:443` does. */
static bool needs_final_dot(const char *name)
{
    return strcmp(name, "re") == 0 || strcmp(name, "country") == 0 || strcmp(name, "asn") == 0;
}

char *resource_format(const struct resource *resource, char out[RESOURCE_TEXT_SIZE])
{
    char *end =
        resource->kind == RESOURCE_CIDR ? format_cidr(resource, out) : stpcpy(out, resource->name);
    if (!resource->has_port)
        return out;
    if (needs_final_dot(out))
        end = stpcpy(end, ".");
    size_t room = RESOURCE_TEXT_SIZE - (size_t)(end - out);
    if (resource->first_port == resource->last_port)
        (void)snprintf(end, room, ":%u", resource->first_port);
    else if (resource->first_port == 1 && resource->last_port == UINT16_MAX)
        (void)snprintf(end, room, ":*");
    else
        (void)snprintf(end, room, ":%u-%u", resource->first_port, resource->last_port);
    return out;
}

void resource_from_destination(const struct destination *destination, struct resource *resource)
{
    *resource = (struct resource){
        .has_port = true, .first_port = destination->port, .last_port = destination->port};
    set_host(resource, &destination->host);
}

static bool regex_matches_once(const char *text, struct slice name)
{
    struct error ignored;
    struct regex *regex = regex_compile(slice_of(text), true, &ignored);
    bool matches = regex && regex_match(regex, name) == MATCH_YES;
    regex_free(regex);
    return matches;
}

bool resource_matches_host(const struct resource *resource, const struct host *host)
{
    switch (resource->kind) {
    case RESOURCE_NAME:
        return slice_equal(slice_of(resource->name), host_text(host));
    case RESOURCE_GLOB:
        return !host->is_address && glob_matches(slice_of(resource->name), host_text(host));
    case RESOURCE_CIDR:
        return host->is_address && cidr_contains(&resource->cidr, &host->address);
    case RESOURCE_EVERYTHING:
        return true;
    case RESOURCE_REGEX:
        return !host->is_address && regex_matches_once(resource->name, host_text(host));
    case RESOURCE_GEO:
        break;
    }
    return false;
}

bool resource_matches(const struct resource *resource, const struct destination *destination)
{
    return resource->first_port <= destination->port && destination->port <= resource->last_port &&
           resource_matches_host(resource, &destination->host);
}

bool resource_is_localhost(const struct resource *resource)
{
    return resource->kind == RESOURCE_NAME && strcmp(resource->name, "localhost") == 0;
}

bool resource_covers(const struct resource *outer, const struct resource *inner)
{
    if (outer->first_port > inner->first_port || outer->last_port < inner->last_port)
        return false;
    if (outer->kind == RESOURCE_EVERYTHING)
        return true;
    if (outer->kind == RESOURCE_CIDR || inner->kind == RESOURCE_CIDR)
        return outer->kind == inner->kind && outer->cidr.bits <= inner->cidr.bits &&
               cidr_contains(&outer->cidr, &inner->cidr.base);
    struct slice pattern = slice_of(outer->name);
    struct slice name = slice_of(inner->name);
    if (outer->kind == RESOURCE_GLOB && inner->kind == RESOURCE_NAME)
        return glob_matches(pattern, name);
    if (outer->kind == RESOURCE_REGEX && inner->kind == RESOURCE_NAME)
        return regex_matches_once(outer->name, name);
    if (inner->kind == RESOURCE_REGEX)
        return slice_equal(pattern, name);
    return slice_equal(pattern, name) || (slice_starts_with(pattern, SLICE("**.")) &&
                                          slice_ends_with(name, slice_skip(pattern, 2)));
}
