#include "policyctl/answer.h"
#include "policyctl/client.h"
#include "policyctl/kit_file.h"
#include "policyctl/kit_view.h"
#include "proxyd/control/kit_credentials.h"
#include "rules/kit/kit.h"

#define FILE_PARAMETER                                                                             \
    {                                                                                              \
        NULL, "FILE", "file",                                                                      \
            "A descriptor, its directory or an OCI manifest; - is standard input",                 \
            .required = true                                                                       \
    }
#define ARG_PARAMETER                                                                              \
    {                                                                                              \
        "kit-arg", "KEY=VALUE", NULL, "A value for one of the kit's args", PARAMETER_PAIRS         \
    }

/* One item of kit_files_read. */
static json_t *read_file(const struct invocation *call, struct error *err)
{
    json_auto_t *paths = JSON_PACK("[O]", json_object_get(call->request, "file"));
    json_auto_t *files = kit_files_read(paths, json_object_get(call->options, "kit-arg"), err);
    return json_incref(json_array_get(files, 0));
}

static json_t *answer_inspect(struct invocation *call, struct error *err)
{
    json_auto_t *file = read_file(call, err);
    return json_incref(json_object_get(file, "kit"));
}

static void render_inspect(const struct invocation *call, const json_t *answer)
{
    kit_view(call->console, answer);
}

static json_t *answer_validate(struct invocation *call, struct error *err)
{
    json_auto_t *kit = answer_inspect(call, err);
    return kit && kit_credentials_check(kit, err)
               ? JSON_PACK("{s:b, s:b, s:O, s:O, s:O}", "valid", true, "enforces",
                           answer_count(kit, "rules") > 0 || kit_has_credentials(kit),
                           "not_enforced", json_object_get(kit, "not_enforced"), "schema_version",
                           json_object_get(kit, "schema_version"), "warnings",
                           json_object_get(kit, "warnings"))
               : NULL;
}

static void render_validate(const struct invocation *call, const json_t *answer)
{
    console_line(call->console, STYLE_GOOD, "Valid: a kit of version %s",
                 answer_text(answer, "schema_version"));
    if (!answer_is(answer, "enforces"))
        console_line(call->console, STYLE_PLAIN,
                     "It has no network rules or credentials, so it enforces nothing here");
    if (!answer_count(answer, "not_enforced"))
        return;
    struct grid grid = {.columns = 2, .wrap = true};
    answer_add_field(&grid, "Not enforced here", answer, "not_enforced");
    grid_finish(&grid, call->console);
}

/* The store knows what the kit would replace, so a dry run says whether there is anything to ask.
 */
static bool seek_approval(struct invocation *call, struct error *err)
{
    json_auto_t *request = xcheck(json_copy(call->request));
    json_put(request, "dry_run", json_true());
    json_auto_t *trial = client_call(call, "kits.add", request, err);
    if (!trial || !answer_count(trial, "widenings"))
        return trial != NULL;
    if (!kit_view_confirm(call, answer_text(trial, "name"), json_object_get(trial, "kit"),
                          json_object_get(trial, "widenings"), err))
        return false;
    json_put(call->request, "approve", json_true());
    return true;
}

static bool prepare_add(struct invocation *call, struct error *err)
{
    json_t *name = json_object_get(call->options, "name");
    if (!name && answer_equals(call->request, "file", "-"))
        return FAIL_INVALID(err, "a kit on standard input has no name; add --name KIT");
    json_auto_t *file = read_file(call, err);
    if (!file)
        return false;
    json_t *offer = json_object_get(file, "offer");
    if (name)
        json_put(offer, "name", json_incref(name));
    json_object_del(call->request, "file");
    json_put(call->request, "kit", json_incref(offer));
    return answer_is(call->request, "approve") || seek_approval(call, err);
}

static void render_add(const struct invocation *call, const json_t *answer)
{
    const char *name = answer_text(answer, "name");
    const char *sandbox = answer_text(answer, "sandbox");
    if (!answer_is(answer, "changed")) {
        console_line(call->console, STYLE_PLAIN, "Sandbox %s already has kit %s", sandbox, name);
        return;
    }
    console_line(call->console, STYLE_PLAIN, "%s kit %s in sandbox %s",
                 answer_is(answer, "replaced") ? "Replaced" : "Added", name, sandbox);
    kit_view(call->console, json_object_get(answer, "kit"));
}

static void render_remove(const struct invocation *call, const json_t *answer)
{
    long long rules = answer_number(answer, "rules_removed");
    console_line(call->console, STYLE_PLAIN, "Removed kit %s from sandbox %s, with its %lld rule%s",
                 answer_text(answer, "name"), answer_text(answer, "sandbox"), rules, plural(rules));
}

const struct command kit_commands[] = {
    {
        .words = "kit validate",
        .summary = "Check a Docker Sandbox Kit",
        .example = "kit validate gh.yaml",
        .parameters = PARAMETERS(FILE_PARAMETER, ARG_PARAMETER),
        .answer = answer_validate,
        .render = render_validate,
    },
    {
        .words = "kit inspect",
        .summary = "Show a kit's rules and credentials",
        .example = "kit inspect backend.yaml --kit-arg host=api.example.com",
        .parameters = PARAMETERS(FILE_PARAMETER, ARG_PARAMETER),
        .answer = answer_inspect,
        .render = render_inspect,
    },
    {
        .words = "kit add",
        .summary = "Give a sandbox a kit, or replace the one of that name",
        .details = "A kit that widens the sandbox's access needs --approve, or a yes at the "
                   "terminal. One that only narrows applies at once.",
        .example = "kit add web gh.yaml --approve",
        .parameters = PARAMETERS(
            {NULL, "SANDBOX", "sandbox", "The sandbox", .required = true}, FILE_PARAMETER,
            {"name", "KIT", NULL, "The kit's name (default: its file's or its folder's)"},
            ARG_PARAMETER,
            {"approve", NULL, "approve", "Grant what the kit asks for", PARAMETER_SWITCH}),
        .prepare = prepare_add,
        .operation = "kits.add",
        .render = render_add,
    },
    {
        .words = "kit rm",
        .summary = "Take a kit from a sandbox, and close the connections that relied on it",
        .example = "kit rm web gh",
        .parameters = PARAMETERS({NULL, "SANDBOX", "sandbox", "The sandbox", .required = true},
                                 {NULL, "KIT", "name", "The kit's name", .required = true},
                                 {"approve", NULL, "approve",
                                  "Give no warning if its denies go with it", PARAMETER_SWITCH}),
        .operation = "kits.remove",
        .render = render_remove,
    },
    {0},
};
