#include "policyctl/secret_view.h"

#include "policyctl/answer.h"

static void render_kits(struct console *console, const json_t *kits)
{
    for (size_t i = 0; i < json_array_size(kits); i++) {
        const json_t *kit = json_array_get(kits, i);
        AUTO_BUF struct buf hosts = {0};
        answer_append(&hosts, json_object_get(kit, "hosts"));
        console_line(console, STYLE_PLAIN, "  Kit %s of sandbox %s sends it to %s",
                     answer_text(kit, "kit"), answer_text(kit, "sandbox"),
                     buf_len(&hosts) ? buf_string(&hosts) : "no host");
    }
}

void secret_render_set(const struct invocation *call, const json_t *answer)
{
    static const char *const fields[][2] = {
        {"Placeholder", "placeholder"}, {"Hosts", "hosts"},   {"Path", "path"},
        {"Header", "header"},           {"Format", "format"}, {"User", "username"},
        {"Tokens", "auth_endpoint"},    {"Mode", "mode"},     {"Refresh", "refresh"},
    };
    console_line(call->console, STYLE_PLAIN, "%s secret %s (%s)",
                 answer_is(answer, "replaced") ? "Replaced" : "Stored", answer_text(answer, "name"),
                 answer_text(answer, "scope"));
    struct grid grid = {.columns = 2, .indent = 2, .wrap = true};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        answer_add_field(&grid, fields[i][0], answer, fields[i][1]);
    grid_finish(&grid, call->console);
    render_kits(call->console, json_object_get(answer, "kits"));
    const char *sandbox = answer_text(call->request, "sandbox");
    if (*answer_text(answer, "env"))
        console_hint(call->console, "Give the sandbox its placeholder", "sandbox env %s",
                     *sandbox ? sandbox : "default");
}

static void render_domains(struct console *console, const json_t *binding, const char *key,
                           const char *verb, const char *preposition)
{
    AUTO_BUF struct buf domains = {0};
    answer_append(&domains, json_object_get(binding, key));
    if (buf_len(&domains))
        console_line(console, STYLE_PLAIN, "%s %s %s %s", verb, answer_text(binding, "service"),
                     preposition, buf_string(&domains));
}

static void render_binding(struct console *console, const json_t *binding, bool dry_run)
{
    render_domains(console, binding, "added", dry_run ? "Would bind" : "Bound", "to");
    render_domains(console, binding, "oauth_added",
                   dry_run ? "Would bind the logins of" : "Bound the logins of", "to");
    render_domains(console, binding, "removed", "Unbound", "from");
    if (answer_count(binding, "added") + answer_count(binding, "oauth_added") +
            answer_count(binding, "removed") ==
        0)
        console_line(console, STYLE_PLAIN, "The bindings of %s are unchanged",
                     answer_text(binding, "service"));
}

void secret_render_bind(const struct invocation *call, const json_t *answer)
{
    render_binding(call->console, answer, false);
}

static void render_imported_key(struct console *console, const json_t *key, bool dry_run)
{
    static const struct {
        const char *outcome, *done, *planned, *remark;
    } outcomes[] = {
        {"imported", "Imported", "Would import", ""},
        {"replaced", "Replaced", "Would replace", ""},
        {"kept", "Skipped", "Would skip", ": one is stored already; --force replaces it"},
        {"sentinel", "Skipped", "Would skip", ": that is a sentinel, not a key"},
    };
    const char *ending = answer_text(key, "ending");
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        if (answer_equals(key, "outcome", outcomes[i].outcome))
            console_line(console, STYLE_PLAIN, "%s %s from %s%s%s%s",
                         dry_run ? outcomes[i].planned : outcomes[i].done,
                         answer_text(key, "service"), answer_text(key, "variable"),
                         *ending ? ", ending in " : "", ending, outcomes[i].remark);
    }
}

void secret_render_import(const struct invocation *call, const json_t *answer)
{
    const json_t *keys = json_object_get(answer, "services");
    const json_t *bindings = json_object_get(answer, "bindings");
    bool dry_run = answer_is(answer, "dry_run");
    for (size_t i = 0; i < json_array_size(keys); i++)
        render_imported_key(call->console, json_array_get(keys, i), dry_run);
    for (size_t i = 0; i < json_array_size(bindings); i++)
        render_binding(call->console, json_array_get(bindings, i), dry_run);
    if (json_array_size(keys) + json_array_size(bindings) == 0)
        console_line(call->console, STYLE_PLAIN, "Nothing to import: %s",
                     keys ? "no built-in service's variable is set" : "the file lists no domain");
}

static void render_table(struct console *console, const json_t *rows, struct grid grid,
                         const char *keys)
{
    grid.wrap = true;
    answer_add_rows(&grid, rows, keys);
    grid_finish(&grid, console);
}

void secret_render_list(const struct invocation *call, const json_t *answer)
{
    const json_t *secrets = json_object_get(answer, "secrets");
    const json_t *bindings = json_object_get(answer, "bindings");
    long long global = answer_number(answer, "global_secrets");
    if (json_array_size(secrets)) {
        struct grid grid = grid_with_titles("NAME,TYPE,SOURCE,MODE,PLACEHOLDER,SCOPE,HOSTS,HEADER");
        grid.kept = GRID_COLUMN(0);
        render_table(call->console, secrets, grid,
                     "name,type,source,mode,placeholder,scope,hosts,header");
    } else if (global) {
        console_line(call->console, STYLE_PLAIN, "No secrets of its own");
    } else {
        console_line(call->console, STYLE_PLAIN, "No secrets");
        console_hint(call->console, "Store one", "secret set SERVICE");
    }
    if (global)
        console_note(call->console,
                     "Note: this sandbox is also served by %lld global secret%s; 'policyctl secret "
                     "ls --global' lists them",
                     global, plural(global));
    if (json_array_size(bindings)) {
        console_blank_line(call->console);
        render_table(call->console, bindings, grid_with_titles("SERVICE,TYPE,ALSO BOUND TO"),
                     "name,type,hosts");
    }
}

static const char *noun_for(const json_t *secret)
{
    if (answer_equals(secret, "type", "oauth"))
        return "the OAuth login of";
    if (answer_equals(secret, "type", "oauth_binding"))
        return "the OAuth bindings of";
    return answer_equals(secret, "type", "binding") ? "the bindings of" : "secret";
}

void secret_render_remove(const struct invocation *call, const json_t *answer)
{
    const json_t *removed = json_object_get(answer, "removed");
    if (json_array_size(removed) == 0)
        console_line(call->console, STYLE_PLAIN, "No secrets to remove");
    for (size_t i = 0; i < json_array_size(removed); i++) {
        const json_t *secret = json_array_get(removed, i);
        console_line(call->console, STYLE_PLAIN, "Removed %s %s (%s)", noun_for(secret),
                     answer_text(secret, "name"), answer_text(secret, "scope"));
    }
}
