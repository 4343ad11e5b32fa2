#include "rules/host.h"

#include "common/text.h"
#include "rules/name.h"

static void set_text(struct host *host, struct slice text)
{
    memcpy(host->text, text.ptr, text.len);
    host->text[text.len] = '\0';
    host->length = (uint8_t)text.len;
}

/* Copies the name in lower case. Returns the cause and the mend of a failure, or NULL. */
static const char *fold_name(struct slice name, struct host *host)
{
    static const char empty_label[] = "it has an empty label; remove the extra dot";
    if (name.len == 0)
        return "it is empty; write a name like example.com";
    if (name.len > HOST_NAME_LIMIT)
        return "it is too long; a name has at most 253 bytes";
    size_t label_length = 0;
    for (size_t i = 0; i < name.len; i++) {
        char byte = ascii_lower(name.ptr[i]);
        if (byte == '.' && label_length == 0)
            return empty_label;
        if (byte != '.' && !name_is_label_byte(byte))
            return "it has a character that no name has; use letters, digits, '-' and '_'";
        label_length = byte == '.' ? 0 : label_length + 1;
        if (label_length > NAME_LABEL_LIMIT)
            return "a label is too long; each has at most 63 bytes";
        host->text[i] = byte;
    }
    host->text[name.len] = '\0';
    host->length = (uint8_t)name.len;
    return label_length ? NULL : empty_label;
}

static const char *read_name(struct slice name, struct host *host)
{
    const char *fault = fold_name(name, host);
    if (fault)
        return fault;
    host->is_address = false;
    host->address = (struct address){0};
    host->docker_alias = slice_equal(host_text(host), SLICE(NAME_DOCKER_ALIAS));
    if (host->docker_alias)
        set_text(host, SLICE("localhost"));
    return NULL;
}

static const char *read_host(struct slice text, struct host *host)
{
    struct address address;
    if (slice_starts_with(text, SLICE("[")) || slice_has(text, ':')) {
        slice_unbracket(&text);
        if (!slice_has(text, ':') || !address_parse(text, &address))
            return "it is no IPv6 address; write one like [2001:db8::1], without a zone";
    } else if (!name_ends_in_number(name_without_final_dot(text))) {
        return read_name(name_without_final_dot(text), host);
    } else if (!address_parse(text, &address)) {
        return "it ends in a number but is no plain IPv4 address, and resolvers disagree on "
               "those; write four decimal numbers, like 192.0.2.1";
    }
    host_from_address(&address, host);
    return NULL;
}

bool host_parse(struct slice text, struct host *host, struct error *err)
{
    const char *fault = read_host(text, host);
    return !fault || FAIL_INVALID(err, "'%s' is not a valid host: %s", SHOWN(text), fault);
}

void host_from_address(const struct address *address, struct host *host)
{
    host->address = *address;
    host->is_address = true;
    host->docker_alias = false;
    host->length = (uint8_t)strlen(address_format(&host->address, host->text));
}

bool host_equal(const struct host *a, const struct host *b)
{
    return slice_equal(host_text(a), host_text(b));
}

bool host_is_localhost(const struct host *host)
{
    return slice_equal(host_text(host), SLICE("localhost"));
}

const char *host_as_asked(const struct host *host)
{
    return host->docker_alias ? NAME_DOCKER_ALIAS : host->text;
}

bool destination_parse(struct slice authority, uint16_t default_port,
                       struct destination *destination, struct error *err)
{
    size_t bracket =
        slice_starts_with(authority, SLICE("[")) ? slice_find(authority, SLICE("]")) : 0;
    struct slice host_end;
    struct slice port_text;
    slice_cut(slice_skip(authority, bracket), ':', &host_end, &port_text);
    if (slice_has(port_text, ':'))
        return FAIL_INVALID(err,
                            "'%s' has too many colons; write host:port, with an IPv6 address in "
                            "brackets",
                            SHOWN(authority));
    if (!host_parse(slice_head(authority, bracket + host_end.len), &destination->host, err))
        return false;
    if (port_text.len == 0 && default_port == 0)
        return FAIL_INVALID(err, "'%s' has no port; write host:port", SHOWN(authority));
    uint64_t port = default_port;
    if (port_text.len && (!slice_to_uint(port_text, UINT16_MAX, &port) || port == 0))
        return FAIL_INVALID(err, "'%s' has a bad port; write one from 1 to 65535",
                            SHOWN(authority));
    destination->port = (uint16_t)port;
    return true;
}

bool destination_equal(const struct destination *a, const struct destination *b)
{
    return a->port == b->port && host_equal(&a->host, &b->host);
}

struct slice destination_format(const struct destination *destination,
                                char out[DESTINATION_TEXT_SIZE])
{
    const struct host *host = &destination->host;
    bool brackets = host->is_address && !address_is_ipv4(&host->address);
    char *end = out;
    if (brackets)
        *end++ = '[';
    end = mempcpy(end, host->text, host->length);
    if (brackets)
        *end++ = ']';
    *end++ = ':';
    for (unsigned place = 10000; place; place /= 10) {
        if (destination->port >= place || place == 1)
            *end++ = (char)('0' + destination->port / place % 10);
    }
    *end = '\0';
    return (struct slice){out, (size_t)(end - out)};
}
