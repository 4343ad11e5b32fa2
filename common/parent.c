#include "common/parent.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/percent.h"
#include "common/text.h"

static const struct {
    const char *prefix;
    uint16_t port;
} schemes[] = {
    [PARENT_HTTP] = {"http://", 80},
    [PARENT_HTTPS] = {"https://", 443},
    [PARENT_SOCKS5] = {"socks5://", 1080},
    [PARENT_SOCKS5H] = {"socks5h://", 1080},
};

static bool take_scheme(struct slice *url, struct parent *parent)
{
    for (enum parent_kind kind = PARENT_HTTP; kind <= PARENT_SOCKS5H; kind++) {
        struct slice prefix = slice_of(schemes[kind].prefix);
        if (slice_equal_fold(slice_head(*url, prefix.len), prefix)) {
            *url = slice_skip(*url, prefix.len);
            parent->kind = kind;
            parent->port = schemes[kind].port;
            return true;
        }
    }
    return false;
}

static bool decode(struct slice text, char out[PARENT_PART_SIZE], struct error *err)
{
    if (percent_has_bad_escape(text))
        return FAIL_INVALID(err, "the credentials hold a %% that starts no escape; write %%25");
    for (size_t length = 0; text.len; length++) {
        char byte = percent_take(&text);
        if ((uint8_t)byte < ' ' || length == PARENT_PART_SIZE - 1)
            return FAIL_INVALID(err, "the user and the password may each have at most 255 bytes, "
                                     "and no control character");
        out[length] = byte;
    }
    return true;
}

/* The last '@' ends them, so a password needs no escape for one. */
static bool take_credentials(struct slice *url, struct parent *parent, struct error *err)
{
    const char *at = url->len ? memrchr(url->ptr, '@', url->len) : NULL;
    struct slice user;
    struct slice password;
    if (!at)
        return true;
    size_t length = (size_t)(at - url->ptr);
    slice_cut(slice_head(*url, length), ':', &user, &password);
    *url = slice_skip(*url, length + 1);
    return decode(user, parent->user, err) && decode(password, parent->password, err);
}

static bool is_name(struct slice text)
{
    struct slice label;
    if (text.len == 0 || text.len > 253)
        return false;
    while (slice_next(&text, '.', &label)) {
        if (label.len == 0 || label.len > 63 || !slice_is_made_of(label, "-_"))
            return false;
    }
    return true;
}

static struct slice without_suffix(struct slice text, struct slice suffix)
{
    return slice_ends_with(text, suffix) ? slice_head(text, text.len - suffix.len) : text;
}

static bool read_authority(struct slice text, struct parent *parent)
{
    struct slice host;
    struct slice port;
    struct address address;
    uint64_t number = parent->port;
    if (slice_starts_with(text, SLICE("["))) {
        if (!slice_cut(slice_skip(text, 1), ']', &host, &port) || !address_parse(host, &address) ||
            (port.len && port.ptr[0] != ':'))
            return false;
        port = slice_skip(port, 1);
    } else {
        slice_cut(text, ':', &host, &port);
        if (!is_name(without_suffix(host, SLICE("."))))
            return false;
    }
    if (port.len && (!slice_to_uint(port, UINT16_MAX, &number) || number == 0))
        return false;
    parent->port = (uint16_t)number;
    return slice_to_string(host, parent->host, sizeof parent->host);
}

/* Errors quote nothing: in a mistyped URL, any part could be the password. */
bool parent_parse(struct slice url, struct parent *parent, struct error *err)
{
    *parent = (struct parent){0};
    if (!take_scheme(&url, parent))
        return FAIL_INVALID(err, "the URL has no known scheme; start it with http://, https://, "
                                 "socks5:// or socks5h://");
    if (slice_starts_with(url, SLICE("***@")))
        return FAIL_INVALID(err, "*** stands for a login that is not shown; write the real one");
    if (!take_credentials(&url, parent, err))
        return false;
    return read_authority(without_suffix(url, SLICE("/")), parent) ||
           FAIL_INVALID(err, "the URL does not end in a host and a port from 1 to 65535; write one "
                             "like http://USER:PASSWORD@proxy.example.com:3128");
}

char *parent_format(const struct parent *parent, bool marked, char out[PARENT_TEXT_SIZE])
{
    bool bracketed = strchr(parent->host, ':');
    (void)snprintf(out, PARENT_TEXT_SIZE, "%s%s%s%s%s:%u", schemes[parent->kind].prefix,
                   marked && parent_has_credentials(parent) ? "***@" : "", bracketed ? "[" : "",
                   parent->host, bracketed ? "]" : "", parent->port);
    return out;
}

bool parent_equal(const struct parent *a, const struct parent *b)
{
    return a->kind == b->kind && a->port == b->port && strcmp(a->host, b->host) == 0 &&
           strcmp(a->user, b->user) == 0 && strcmp(a->password, b->password) == 0;
}

void parent_blot_credentials(char *text)
{
    char *slashes = strstr(text, "://");
    char *at = slashes ? strrchr(slashes, '@') : NULL;
    if (at)
        memset(slashes + 3, '*', (size_t)(at - slashes) - 3);
}

bool bypass_add(struct bypass_list *list, struct slice item, struct error *err)
{
    struct address address;
    struct slice name = item;
    slice_unbracket(&name);
    if (address_parse(name, &address) || (slice_has(name, '/') && !slice_has(name, '@')))
        return cidr_list_add(&list->ranges, name, err);
    if (slice_starts_with(name, SLICE("*.")))
        name = slice_skip(name, 1);
    name = without_suffix(slice_skip(name, slice_starts_with(name, SLICE("."))), SLICE("."));
    if (!is_name(name) && !slice_equal(item, SLICE("*")))
        return FAIL_INVALID(err,
                            "'%s' is no host, suffix or CIDR; write one like git.example.com, "
                            ".example.com or 10.0.0.0/8, with no port",
                            slice_has(item, '@') ? "***" : SHOWN(item));
    char *copy = xslicedup(name);
    for (char *c = copy; *c; c++)
        *c = ascii_lower(*c);
    list->names = xgrow(list->names, list->name_count, sizeof *list->names);
    list->names[list->name_count++] = copy;
    return true;
}

static bool is_within(struct slice name, struct slice domain)
{
    return slice_ends_with(name, domain) &&
           (name.len == domain.len || name.ptr[name.len - domain.len - 1] == '.');
}

bool bypass_covers(const struct bypass_list *list, struct slice name, const struct address *address)
{
    for (size_t i = 0; i < list->name_count; i++) {
        if (list->names[i][0] == '*' || (!address && is_within(name, slice_of(list->names[i]))))
            return true;
    }
    return address && cidr_list_contains(&list->ranges, address);
}

void bypass_free(struct bypass_list *list)
{
    for (size_t i = 0; i < list->name_count; i++)
        free(list->names[i]);
    free(list->names);
    free(list->ranges.items);
    *list = (struct bypass_list){0};
}
