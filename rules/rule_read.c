/* Checks a rule's JSON, makes its lists canonical, and packs all of it into one allocation. */
#include "rules/rule.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/fields.h"
#include "common/random.h"
#include "common/text.h"
#include "rules/path.h"
#include "rules/query.h"
#include "rules/terms.h"

enum {
    METHOD_LIMIT = 64,
    NAME_LIMIT = 256,
};

enum list_name {
    RESOURCES,
    METHODS,
    PATHS,
    QUERY,
    EXCEPT,
    LIST_COUNT,
};

struct draft {
    struct rule rule; /* its texts are borrowed, and its lists are still empty */
    const char *decision, *expires;
    json_t *protocols;
    json_t *typed[LIST_COUNT];
    struct buf canonical[LIST_COUNT]; /* each item with its terminator */
    size_t counts[LIST_COUNT];
};

/* Checks one item and appends its canonical text. */
typedef bool item_reader(struct slice typed, struct buf *out, struct error *err);

static bool read_resource(struct slice typed, struct buf *out, struct error *err)
{
    char text[RESOURCE_TEXT_SIZE];
    if (!rule_resource_text(typed, text, err))
        return false;
    buf_append_string(out, text);
    return true;
}

static bool read_method(struct slice typed, struct buf *out, struct error *err)
{
    if (!field_is_token(typed) || slice_has(typed, '*') || typed.len > METHOD_LIMIT)
        return FAIL_INVALID(err, "'%s' is not a method; write one like GET, or ANY for all",
                            SHOWN(typed));
    for (size_t i = 0; i < typed.len; i++) {
        char byte = typed.ptr[i];
        buf_append_byte(out, (char)(byte >= 'a' && byte <= 'z' ? byte - ('a' - 'A') : byte));
    }
    return true;
}

static bool read_path(struct slice typed, struct buf *out, struct error *err)
{
    buf_append(out, typed);
    return path_pattern_check(typed, err);
}

static bool read_query_term(struct slice typed, struct buf *out, struct error *err)
{
    buf_append(out, typed);
    return query_term_check(typed, err);
}

static const struct {
    const char *key;
    item_reader *read;
} lists[] = {
    [RESOURCES] = {"resources", read_resource},
    [METHODS] = {"methods", read_method},
    [PATHS] = {"paths", read_path},
    [QUERY] = {"query", read_query_term},
    [EXCEPT] = {"except", read_resource},
};

static void end_item(struct draft *draft, enum list_name list)
{
    buf_append_byte(&draft->canonical[list], '\0');
    draft->counts[list]++;
}

/* Repeated items are kept once. */
static bool read_list(struct draft *draft, enum list_name list, struct error *err)
{
    size_t count = json_array_size(draft->typed[list]);
    if (draft->typed[list] && count == 0)
        return FAIL_INVALID(err, "'%s' is empty; give it at least one item", lists[list].key);
    struct buf *out = &draft->canonical[list];
    json_auto_t *seen = count > 1 ? xcheck(json_object()) : NULL;
    for (size_t i = 0; i < count; i++) {
        size_t start = buf_len(out);
        if (!lists[list].read(json_slice(json_array_get(draft->typed[list], i)), out, err))
            return false;
        end_item(draft, list);
        if (out->failed)
            return FAIL_INVALID(err, "'%s' is too large; split the rule", lists[list].key);
        const char *item = buf_slice(out).ptr + start;
        if (json_object_get(seen, item)) {
            buf_truncate(out, start);
            draft->counts[list]--;
        } else if (seen) {
            json_object_set_new_nocheck(seen, item, json_null());
        }
    }
    return true;
}

static bool read_lists(struct draft *draft, struct error *err)
{
    for (enum list_name list = RESOURCES; list < LIST_COUNT; list++) {
        if (!read_list(draft, list, err))
            return false;
    }
    if (!draft->counts[METHODS] && (draft->counts[PATHS] || draft->counts[QUERY]))
        return FAIL_INVALID(err, "a rule with a path or a query needs methods; add --method GET, "
                                 "or --method ANY for all");
    if (draft->counts[EXCEPT] && (!draft->rule.deny || draft->counts[METHODS]))
        return FAIL_INVALID(err, "'except' is only for a deny with no methods; leave it out");
    if (draft->counts[METHODS] && !draft->counts[PATHS]) {
        buf_append_string(&draft->canonical[PATHS], "/**");
        end_item(draft, PATHS);
    }
    return !draft->canonical[PATHS].failed || FAIL(err, ERROR_INTERNAL, "out of memory");
}

static bool read_decision(struct draft *draft, struct error *err)
{
    struct rule *rule = &draft->rule;
    rule->deny = strcmp(draft->decision, "deny") == 0;
    if (!rule->deny && strcmp(draft->decision, "allow") != 0)
        return FAIL_INVALID(err, "'%s' is not a decision; write allow or deny",
                            SHOWN(slice_of(draft->decision)));
    if (rule->private && rule->deny)
        return FAIL_INVALID(err, "'private' is for allows, since a deny covers private addresses "
                                 "anyway; leave it out");
    if (rule->private && rule->provenance.source == RULE_KIT)
        return FAIL_INVALID(err, "a kit's rule cannot have 'private'; add a local rule instead");
    return true;
}

static bool read_protocols(struct draft *draft, struct error *err)
{
    struct rule *rule = &draft->rule;
    rule->tcp = !draft->protocols;
    rule->udp = !draft->protocols && rule->deny;
    for (size_t i = 0; i < json_array_size(draft->protocols); i++) {
        struct slice protocol = json_slice(json_array_get(draft->protocols, i));
        if (slice_equal_fold(protocol, SLICE("tcp")))
            rule->tcp = true;
        else if (slice_equal_fold(protocol, SLICE("udp")))
            rule->udp = true;
        else
            return FAIL_INVALID(err, "'%s' is not a protocol; write tcp or udp", SHOWN(protocol));
    }
    if (!rule->tcp && !rule->udp)
        return FAIL_INVALID(err, "'protocols' is empty; write tcp, udp or both");
    if (!rule->tcp && draft->typed[METHODS])
        return FAIL_INVALID(err, "a rule with methods judges HTTP over TCP, so with only udp it "
                                 "would never match; add tcp, or leave the methods out");
    return true;
}

static bool read_expiry(struct draft *draft, struct error *err)
{
    return !draft->expires ||
           (clock_parse(slice_of(draft->expires), &draft->rule.expires) &&
            draft->rule.expires > 0) ||
           FAIL_INVALID(err, "'%s' is not a time; write one like 2030-01-31T18:00:00Z",
                        SHOWN(slice_of(draft->expires)));
}

static bool is_identifier(struct slice text)
{
    return text.len > 0 && text.len < RULE_ID_SIZE && slice_is_made_of(text, "-_.");
}

static bool check_names(const struct rule *rule, struct error *err)
{
    struct slice name = slice_of(rule->name);
    if (!is_identifier(slice_of(rule->id)))
        return FAIL_INVALID(err,
                            "'%s' is not a rule id; use 1 to %d letters, digits, '-', '_' and '.'",
                            SHOWN(slice_of(rule->id)), RULE_ID_SIZE - 1);
    if (rule->name && (name.len == 0 || name.len > NAME_LIMIT || slice_has_control(name)))
        return FAIL_INVALID(err, "'%s' is not a rule name; use 1 to %d bytes of printable text",
                            SHOWN(name), NAME_LIMIT);
    if (rule->sandbox && !is_identifier(slice_of(rule->sandbox)))
        return FAIL_INVALID(err, "'%s' is not a sandbox's name; `policyctl sandbox ls` lists them",
                            SHOWN(slice_of(rule->sandbox)));
    return true;
}

/* Copies `text`, which may be NULL, to `*end` and moves that on. */
static const char *pack_text(char **end, const char *text)
{
    if (!text)
        return NULL;
    char *copy = *end;
    *end = stpcpy(copy, text) + 1;
    return copy;
}

/* The allocation holds the rule, then the pointers of its lists, then every text. */
static struct rule *pack(const struct draft *draft)
{
    const struct rule *given = &draft->rule;
    size_t item_count = 0;
    size_t text_size = strlen(rule_origin(given)) + strlen(given->id) + slice_of(given->name).len +
                       slice_of(given->sandbox).len + slice_of(given->provenance.policy).len + 5;
    for (enum list_name list = RESOURCES; list < LIST_COUNT; list++) {
        item_count += draft->counts[list];
        text_size += buf_len(&draft->canonical[list]);
    }
    struct rule *rule = xcalloc(1, sizeof *rule + item_count * sizeof(char *) + text_size);
    const char **items = (const char **)(rule + 1);
    char *end = (char *)(items + item_count);

    *rule = *given;
    atomic_init(&rule->references, 1);
    rule->label = pack_text(&end, rule_origin(given));
    end[-1] = ':';
    rule->id = pack_text(&end, given->id);
    rule->name = given->name ? pack_text(&end, given->name) : rule->id;
    rule->sandbox = pack_text(&end, given->sandbox);
    rule->provenance.policy = pack_text(&end, given->provenance.policy);
    struct strings *packed[] = {[RESOURCES] = &rule->resources,
                                [METHODS] = &rule->methods,
                                [PATHS] = &rule->paths,
                                [QUERY] = &rule->query,
                                [EXCEPT] = &rule->except};
    for (enum list_name list = RESOURCES; list < LIST_COUNT; list++) {
        const char *item = buf_slice(&draft->canonical[list]).ptr;
        *packed[list] = (struct strings){items, draft->counts[list]};
        for (size_t i = 0; i < draft->counts[list]; i++, item += strlen(item) + 1)
            *items++ = pack_text(&end, item);
    }
    return rule;
}

/* Frees the draft, and makes its rule if it is valid. */
static struct rule *finish(struct draft *draft, bool valid, struct error *err)
{
    struct rule *rule = valid ? pack(draft) : NULL;
    for (enum list_name list = RESOURCES; list < LIST_COUNT; list++)
        buf_free(&draft->canonical[list]);
    if (rule && terms_compile(rule, err))
        return rule;
    rule_unref(rule);
    return NULL;
}

static bool read_members(const json_t *object, struct draft *draft, struct error *err)
{
    struct rule *rule = &draft->rule;
    return JSON_READ(object, err, {"decision", JSON_KIND_STRING, &draft->decision, true},
                     {"resources", JSON_KIND_STRINGS, &draft->typed[RESOURCES], true},
                     {"id", JSON_KIND_STRING, &rule->id}, {"name", JSON_KIND_STRING, &rule->name},
                     {"sandbox", JSON_KIND_STRING, &rule->sandbox},
                     {"protocols", JSON_KIND_STRINGS, &draft->protocols},
                     {"methods", JSON_KIND_STRINGS, &draft->typed[METHODS]},
                     {"paths", JSON_KIND_STRINGS, &draft->typed[PATHS]},
                     {"query", JSON_KIND_STRINGS, &draft->typed[QUERY]},
                     {"except", JSON_KIND_STRINGS, &draft->typed[EXCEPT]},
                     {"expires", JSON_KIND_STRING, &draft->expires},
                     {"private", JSON_KIND_BOOL, &rule->private});
}

struct rule *rule_from_json(const json_t *object, struct provenance provenance, struct error *err)
{
    struct draft draft = {.rule.provenance = provenance};
    char uuid[UUID_SIZE];
    if (!read_members(object, &draft, err))
        return NULL;
    draft.rule.id_given = draft.rule.id != NULL;
    if (!draft.rule.id) {
        random_uuid(uuid);
        draft.rule.id = uuid;
    }
    if (draft.rule.sandbox && provenance.source == RULE_GLOBAL)
        draft.rule.provenance.source = RULE_LOCAL;

    bool valid = check_names(&draft.rule, err) && read_decision(&draft, err) &&
                 read_protocols(&draft, err) && read_expiry(&draft, err) && read_lists(&draft, err);
    return finish(&draft, valid, err);
}

struct rule *rule_copy(const struct rule *model, struct error *err)
{
    struct draft draft = {.rule = *model};
    const struct strings given[] = {[RESOURCES] = model->resources,
                                    [METHODS] = model->methods,
                                    [PATHS] = model->paths,
                                    [QUERY] = model->query,
                                    [EXCEPT] = model->except};
    bool whole = true;
    draft.rule.terms = NULL;
    if (model->name == model->id)
        draft.rule.name = NULL;
    for (enum list_name list = RESOURCES; list < LIST_COUNT; list++) {
        for (size_t i = 0; i < given[list].count; i++) {
            buf_append_string(&draft.canonical[list], given[list].items[i]);
            end_item(&draft, list);
        }
        whole &= !draft.canonical[list].failed;
    }
    return finish(&draft, whole || FAIL(err, ERROR_INTERNAL, "out of memory"), err);
}
