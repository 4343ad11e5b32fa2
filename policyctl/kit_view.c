#include "policyctl/kit_view.h"

#include "policyctl/answer.h"
#include "policyctl/client.h"
#include "proxyd/control/call.h"
#include "rules/kit/kit.h"

static void view_rules(struct console *console, const json_t *kit)
{
    static const char *const keys[] = {"decision", "resources", "methods", "paths"};
    const json_t *rules = json_object_get(kit, "rules");
    if (!json_array_size(rules)) {
        console_line(console, STYLE_PLAIN, "No network rules");
        return;
    }
    struct grid grid = grid_with_titles("PHASE,DECISION,RESOURCES,METHODS,PATHS");
    grid.wrap = true;
    for (size_t row = 0; row < json_array_size(rules); row++) {
        const json_t *rule = json_array_get(rules, row);
        grid_add(&grid, STYLE_PLAIN,
                 answer_equals(kit, "schema_version", "3") ? answer_text(rule, "phase") : "any");
        for (size_t column = 0; column < COUNT_OF(keys); column++)
            answer_add_cell(&grid, rule, keys[column]);
    }
    grid_finish(&grid, console);
}

static void add_injection(struct grid *grid, const json_t *entry)
{
    AUTO_BUF struct buf text = {0};
    buf_append_string(&text, answer_text(entry, "domain"));
    if (json_object_get(entry, "header"))
        buf_printf(&text, " in %s", answer_text(entry, "header"));
    if (json_object_get(entry, "format"))
        buf_printf(&text, " as \"%s\"", answer_text(entry, "format"));
    if (json_object_get(entry, "scheme"))
        buf_printf(&text, " as %s", answer_text(entry, "scheme"));
    if (json_object_get(entry, "username"))
        buf_printf(&text, " for user %s", answer_text(entry, "username"));
    grid_add_field(grid, "Key goes to", buf_string(&text));
}

static void view_credential(struct console *console, const json_t *credential)
{
    const json_t *key = json_object_get(credential, "apiKey");
    const json_t *oauth = json_object_get(credential, "oauth");
    const json_t *endpoint = json_object_get(oauth, "tokenEndpoint");
    console_blank_line(console);
    console_line(console, STYLE_BOLD, "Credential %s (%s)", answer_text(credential, "service"),
                 answer_is(credential, "required") ? "required" : "optional");
    struct grid grid = {.columns = 2, .indent = 2, .wrap = true};
    answer_add_field(&grid, "Phase", credential, "phase");
    answer_add_field(&grid, "Variable", key, "name");
    for (size_t i = 0; i < answer_count(key, "inject"); i++)
        add_injection(&grid, json_array_get(json_object_get(key, "inject"), i));
    AUTO_BUF struct buf url = {0};
    buf_printf(&url, "%s%s", answer_text(endpoint, "host"), answer_text(endpoint, "path"));
    grid_add_field(&grid, "OAuth tokens from", buf_string(&url));
    answer_add_field(&grid, "OAuth tokens go to", oauth, "resourceHosts");
    if (answer_is(oauth, "passthrough"))
        grid_add_field(&grid, "Passthrough", "the guest holds the real tokens");
    grid_finish(&grid, console);
}

void kit_view(struct console *console, const json_t *kit)
{
    view_rules(console, kit);
    for (size_t i = 0; i < answer_count(kit, "credentials"); i++)
        view_credential(console, json_array_get(json_object_get(kit, "credentials"), i));
    if (!answer_count(kit, "not_enforced"))
        return;
    struct grid grid = {.columns = 2, .wrap = true};
    console_blank_line(console);
    answer_add_field(&grid, "Not enforced here", kit, "not_enforced");
    grid_finish(&grid, console);
}

bool kit_view_confirm(struct invocation *call, const char *name, const json_t *kit,
                      const json_t *widenings, struct error *err)
{
    struct console *console = call->console;
    struct console page = {.width = console->width};
    kit_view(&page, kit);
    console_blank_line(&page);
    console_line(&page, STYLE_PLAIN, "Kit %s widens the sandbox's access. It:", name);
    for (size_t i = 0; i < json_array_size(widenings); i++)
        console_line(&page, STYLE_PLAIN, "  %s", json_string_value(json_array_get(widenings, i)));
    /* Whoever is asked must see it, wherever the output goes. A run's output is its command's. */
    bool aside = console->interactive || invocation_has(call, "json") || call->command->stream;
    buf_append(aside ? &console->notes : &console->out, buf_slice(&page.out));
    console_free(&page);
    if (console->interactive)
        return console_ask(console, "Approve?") ||
               FAIL(err, ERROR_CONFLICT, "not approved, so nothing was changed");
    return FAIL(err, ERROR_CONFLICT,
                "kit '%s' needs approval, and there is no terminal to give it on; nothing was "
                "changed; add --approve to grant what is shown",
                name);
}

bool kit_view_confirm_exposures(struct invocation *call, const json_t *files, struct error *err)
{
    if (answer_is(call->request, "approve"))
        return true;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *kit = json_object_get(json_array_get(files, i), "kit");
        const json_t *offer = json_object_get(json_array_get(files, i), "offer");
        if (!kit_has_credentials(kit))
            continue;
        json_auto_t *request = JSON_PACK("{s:O}", "kit", offer);
        json_auto_t *answer = client_call(call, "kits.exposures", request, err);
        if (!answer)
            return false;
        const json_t *exposures = json_object_get(answer, "exposures");
        if (!json_array_size(exposures))
            continue;
        if (!kit_view_confirm(call, answer_text(offer, "name"), kit, exposures, err))
            return false;
        json_put(call->request, "approve", json_true());
    }
    return true;
}
