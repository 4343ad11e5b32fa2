/* The rules that bench-rules measures, made up or read from a file, and questions about them. */
#include <stdlib.h>

#include "bench/rules.h"
#include "common/alloc.h"
#include "common/file.h"
#include "rules/glob.h"
#include "rules/policy_file.h"

enum {
    SHARED_RULES = 100,
    FIRST_UNLISTED = 2400000, /* above any entry, and a multiple of every kind's count of forms */
};

static const char *const endings[] = {"com", "net", "org", "io", "co.uk"};

static size_t draw(size_t count)
{
    static unsigned short state[3];
    return (size_t)nrand48(state) % count;
}

/* Distinct for each number, and as long in a short list as in a long one. */
static uint32_t scatter(uint32_t number)
{
    return (number + 1) * UINT32_C(2654435761);
}

static void write_domain(uint32_t number, struct buf *out)
{
    buf_printf(out, "site%x.%s", scatter(number), endings[number % COUNT_OF(endings)]);
}

static void write_name(uint32_t number, struct buf *out)
{
    buf_append_string(out, (const char *[]){"", "www.", "cdn.eu."}[number % 3]);
    write_domain(number, out);
}

static void write_glob(uint32_t number, struct buf *out)
{
    buf_append_string(out, (const char *[]){"*.", "**.", "api-*.", "*-db?."}[number % 4]);
    write_domain(number, out);
}

static void write_glob_host(uint32_t number, struct buf *out)
{
    buf_append_string(out, (const char *[]){"www.", "a.b.", "api-eu.", "main-db1."}[number % 4]);
    write_domain(number, out);
}

static void write_sibling(uint32_t number, const char *wildcard, struct buf *out)
{
    if (number % 2)
        buf_printf(out, "a%x-%s.example.com", scatter(number), wildcard);
    else
        buf_printf(out, "%s-a%x.example.com", wildcard, scatter(number));
}

static void write_sibling_glob(uint32_t number, struct buf *out)
{
    write_sibling(number, "*", out);
}

static void write_sibling_host(uint32_t number, struct buf *out)
{
    write_sibling(number, "web", out);
}

/* Each entry has a public /24 or /48 to itself, and one in four is IPv6. */
static void write_network(uint32_t number, struct buf *out)
{
    uint32_t block = scatter(number) % (1U << 22);
    if (number % 4)
        buf_printf(out, "%u.%u.%u.0", 20 + (block >> 16), block >> 8 & 255, block & 255);
    else
        buf_printf(out, "[2a00:%x:%x::", block >> 16, block & 0xffff);
}

static void write_cidr(uint32_t number, struct buf *out)
{
    static const char *const lengths[] = {"/48]", "/24", "/32", "/28", "/64]", "/24", "/32", "/26"};
    write_network(number, out);
    buf_append_string(out, lengths[number % COUNT_OF(lengths)]);
}

static void write_address(uint32_t number, struct buf *out)
{
    write_network(number, out);
    buf_append_string(out, number % 4 ? "" : "1]");
}

static void write_api_host(uint32_t number, struct buf *out)
{
    (void)number;
    buf_append_string(out, "api.example.com");
}

static void write_regex(uint32_t number, struct buf *out)
{
    buf_printf(out, "re:(db|web)[0-9]+\\.site%x\\.com", scatter(number));
}

static void write_regex_host(uint32_t number, struct buf *out)
{
    buf_printf(out, "web12.site%x.com", scatter(number));
}

static const struct kind kinds[] = {
    {"names", write_name, write_name},
    {"name-rules", write_name, write_name, .rule_each = true},
    {"globs", write_glob, write_glob_host},
    {"sibling-globs", write_sibling_glob, write_sibling_host},
    {"cidrs", write_cidr, write_address},
    {"http", write_api_host, write_api_host, .rule_each = true, .http = true},
    {"regexes", write_regex, write_regex_host},
};

const struct kind *kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    }
    return NULL;
}

static void add_rule(struct rule_set *set, uint32_t first, uint32_t stride, uint32_t end)
{
    json_t *resources = json_array();
    json_auto_t *object = json_pack("{s:o, s:s, s:o}", "id", json_sprintf("%08x", scatter(first)),
                                    "decision", "allow", "resources", resources);
    for (uint32_t number = first; number < end; number += stride) {
        AUTO_BUF struct buf text = {0};
        set->kind->write_resource(number, &text);
        json_array_append_new(resources, json_text(buf_slice(&text)));
    }
    if (set->kind->http) {
        json_object_set_new(object, "methods", json_pack("[s]", "GET"));
        json_object_set_new(object, "paths",
                            json_pack("[o]", json_sprintf("/repos/r%x/**", scatter(first))));
    }
    struct error err;
    struct rule *rule =
        rule_from_json(object, (struct provenance){RULE_GLOBAL, .age = first}, &err);
    INVARIANT(rule);
    rule_changes_put(&set->rules, rule);
    rule_unref(rule);
}

void rule_set_make(struct rule_set *set, const struct kind *kind, uint32_t entry_count)
{
    uint32_t count = kind->rule_each ? entry_count : (uint32_t)min_size(entry_count, SHARED_RULES);
    set->kind = kind;
    for (uint32_t i = 0; i < count; i++)
        add_rule(set, i, count, entry_count);
}

bool rule_set_read(struct rule_set *set, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_POLICY_FILE struct policy_file file = {path};
    if (!file_read(path, POLICY_FILE_LIMIT, &text, err) ||
        !policy_file_read(&file, buf_slice(&text), err))
        return false;
    for (size_t i = 0; i < file.rule_count; i++) {
        file.rules[i]->provenance.age = (int64_t)i;
        rule_changes_put(&set->rules, file.rules[i]);
    }
    return file.rule_count || FAIL_INVALID(err, "%s has no rules to measure; add one", path);
}

static void write_glob_example(struct slice pattern, struct buf *out)
{
    char name[HOST_NAME_LIMIT];
    size_t start = sizeof name;
    for (struct glob_token token; glob_take_last(&pattern, &token);) {
        const char *byte = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
        while (byte[1] && !(token.set & glob_set_of(*byte)))
            byte++;
        name[--start] = *byte;
    }
    buf_append(out, (struct slice){name + start, sizeof name - start});
}

/* No example can be derived from a regular expression or a region, so those are asked a miss. */
static void write_example(const struct listed *entry, bool hit, struct buf *out)
{
    char text[ADDRESS_TEXT_SIZE];
    if (entry->kind == RESOURCE_CIDR && hit) {
        buf_printf(out, address_is_ipv4(&entry->cidr.base) ? "%s" : "[%s]",
                   address_format(&entry->cidr.base, text));
    } else if (entry->kind == RESOURCE_CIDR || entry->kind == RESOURCE_GEO) {
        write_address((uint32_t)draw(FIRST_UNLISTED), out);
    } else if (entry->kind == RESOURCE_REGEX || !hit) {
        write_name(FIRST_UNLISTED + (uint32_t)draw(FIRST_UNLISTED), out);
    } else {
        write_glob_example(entry->name, out);
    }
    bool usual = entry->first_port <= 443 && 443 <= entry->last_port;
    buf_printf(out, ":%u", usual ? 443 : entry->first_port);
}

static void write_path_example(const struct rule *rule, struct buf *out)
{
    const char *pattern = rule->paths.items[draw(rule->paths.count)];
    for (const char *byte = *pattern == '/' ? pattern : "/"; *byte; byte++)
        buf_append_byte(out, (char)(*byte == '*' ? 'a' : *byte));
}

static struct slice keep(struct arena *texts, const struct buf *text)
{
    struct slice slice = buf_slice(text);
    if (slice.len)
        slice.ptr = memcpy(xcheck(arena_alloc(texts, slice.len)), slice.ptr, slice.len);
    return slice;
}

struct asking rule_set_draw(const struct rule_set *set, bool hit, struct arena *texts)
{
    AUTO_BUF struct buf authority = {0};
    AUTO_BUF struct buf path = {0};
    struct asking asking = {"bench"};
    if (set->kind) {
        size_t drawn = hit ? draw(set->entry_count) : FIRST_UNLISTED + draw(FIRST_UNLISTED / 2);
        set->kind->write_host((uint32_t)drawn, &authority);
        buf_append_string(&authority, ":443");
        if (set->kind->http) {
            asking.method = "GET";
            buf_printf(&path, "/repos/r%x/issues/7?page=2", scatter((uint32_t)drawn));
        }
    } else {
        const struct listed *entry = &set->entries[draw(set->entry_count)];
        const struct rule *rule = entry->rule;
        write_example(entry, hit, &authority);
        if (rule->sandbox)
            asking.sandbox = rule->sandbox;
        if (rule_is_http(rule)) {
            asking.method = strcmp(rule->methods.items[0], "ANY") ? rule->methods.items[0] : "GET";
            write_path_example(rule, &path);
        }
    }
    asking.authority = keep(texts, &authority);
    asking.path = keep(texts, &path);
    return asking;
}
