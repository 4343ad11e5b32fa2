#include "policyctl/answer.h"
#include "policyctl/client.h"
#include "policyctl/kit_file.h"
#include "policyctl/kit_view.h"
#include "policyctl/sandbox_env.h"
#include "rules/kit/kit.h"

static bool prepare_add(struct invocation *call, struct error *err)
{
    json_auto_t *files = kit_files_attach(call, err);
    if (!json_array_size(files) || answer_is(call->request, "approve"))
        return files != NULL;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const json_t *kit = json_object_get(file, "kit");
        const char *name = answer_text(json_object_get(file, "offer"), "name");
        json_auto_t *widenings = kit_widenings(NULL, kit);
        if (json_array_size(widenings) && !kit_view_confirm(call, name, kit, widenings, err))
            return false;
    }
    json_object_set_new(call->request, "approve", json_true());
    return true;
}

static void render_add(const struct invocation *call, const json_t *answer)
{
    const char *name = answer_text(answer, "name");
    console_line(call->console, STYLE_PLAIN,
                 answer_is(answer, "changed") ? "Added sandbox %s" : "Sandbox %s is already there",
                 name);
    struct grid grid = {.columns = 2, .indent = 2, .wrap = true};
    answer_add_field(&grid, "Listens on", answer, "listen");
    answer_add_field(&grid, "Sources", answer, "sources");
    answer_add_field(&grid, "Profile", answer, "profile");
    answer_add_field(&grid, "Kits", answer, "kits");
    answer_add_field(&grid, "Labels", answer, "labels");
    answer_add_field(&grid, "Token", answer, "token");
    grid_finish(&grid, call->console);
    console_hint(call->console, "Its environment", "sandbox env %s", name);
}

static void render_set(const struct invocation *call, const json_t *answer)
{
    console_line(call->console, STYLE_PLAIN, "Sandbox %s is in phase %s and mode %s",
                 answer_text(answer, "name"), answer_text(answer, "phase"),
                 answer_text(answer, "mode"));
}

static void render_list(const struct invocation *call, const json_t *answer)
{
    struct grid grid = grid_with_titles("NAME,LISTEN,SOURCES,TOKEN,PHASE,MODE,PROFILE,KITS,LABELS");
    grid.wrap = true;
    answer_add_rows(&grid, json_object_get(answer, "sandboxes"),
                    "name,listen,sources,has_token,phase,mode,profile,kits,labels");
    grid_finish(&grid, call->console);
}

static void render_remove(const struct invocation *call, const json_t *answer)
{
    long long rules = answer_number(answer, "rules_removed");
    long long secrets = answer_number(answer, "secrets_removed");
    console_line(call->console, STYLE_PLAIN,
                 "Removed sandbox %s, with its %lld rule%s and %lld secret%s",
                 answer_text(answer, "name"), rules, plural(rules), secrets, plural(secrets));
}

static bool append_env(const struct invocation *call, const json_t *answer, struct buf *out,
                       struct error *err)
{
    return answer_equals(call->options, "format", "docker")
               ? sandbox_env_for_docker(out, answer, err)
               : sandbox_env_for_shell(out, answer, err);
}

/* Writing the lines can fail, so it is done here, and all of them are written or none. */
static json_t *answer_env(struct invocation *call, struct error *err)
{
    json_auto_t *answer = client_call(call, "sandboxes.env", call->request, err);
    if (answer && !invocation_has(call, "json") &&
        !append_env(call, answer, &call->console->out, err)) {
        buf_truncate(&call->console->out, 0);
        return NULL;
    }
    return json_incref(answer);
}

const struct command sandbox_commands[] = {
    {
        .words = "sandbox add",
        .summary = "Register a sandbox, so that it can have rules and secrets of its own",
        .details = "A client is this sandbox if it matches all of the listener, the sources and "
                   "the token that the sandbox has.",
        .example = "sandbox add web --listen 127.0.0.1:3129 --label team=ui",
        .parameters = PARAMETERS(
            {NULL, "NAME", "name", "2 to 63 letters, digits, hyphens and periods",
             .required = true},
            {"listen", "ADDRESS", "listen", "A listener of its own: HOST:PORT or unix:PATH"},
            {"source", "CIDR", "sources", "Addresses that it connects from", PARAMETER_REPEATED},
            {"token", NULL, "token", "Give it a proxy password, shown once", PARAMETER_SWITCH},
            {"deny-network", "RESOURCE", "deny_network", "Deny these to it from the start",
             PARAMETER_REPEATED},
            {"kit", "FILE", NULL, "Give it this kit", PARAMETER_REPEATED},
            {"kit-arg", "KEY=VALUE", NULL, "A value for the kits that declare this arg",
             PARAMETER_PAIRS},
            {"approve", NULL, "approve", "Grant what the kits ask for", PARAMETER_SWITCH},
            {"phase", "PHASE", "phase", "Which of its kits' rules apply at first",
             .choices = "runtime|install"},
            {"profile", "PROFILE", "profile", "Its profile in the organisation policy"},
            {"label", "KEY=VALUE", "labels", "A label to keep with it", PARAMETER_PAIRS}),
        .prepare = prepare_add,
        .operation = "sandboxes.add",
        .render = render_add,
    },
    {
        .words = "sandbox set",
        .summary = "Change a sandbox's phase or mode, for its open connections too",
        .example = "sandbox set web --mode audit",
        .parameters =
            PARAMETERS({NULL, "NAME", "name", "The sandbox", .required = true},
                       {"phase", "PHASE", "phase", "Which of its kits' rules apply",
                        .choices = "runtime|install"},
                       {"mode", "MODE", "mode",
                        "audit (or observe) lets through, and records, what no rule allows",
                        .choices = "enforce|audit|observe"}),
        .operation = "sandboxes.set",
        .render = render_set,
    },
    {
        .words = "sandbox ls",
        .summary = "List the sandboxes",
        .example = "sandbox ls",
        .operation = "sandboxes.list",
        .render = render_list,
    },
    {
        .words = "sandbox rm",
        .summary = "Remove a sandbox with its rules and secrets, and close its connections",
        .example = "sandbox rm web",
        .parameters = PARAMETERS({NULL, "NAME", "name", "The sandbox", .required = true}),
        .operation = "sandboxes.remove",
        .render = render_remove,
    },
    {
        .words = "sandbox env",
        .summary = "Print the variables that point a sandbox's programs at Postern",
        .details = "To use them in this shell: eval \"$(policyctl sandbox env default)\"",
        .example = "sandbox env web --format docker --proxy-address 172.17.0.1:3129",
        .parameters = PARAMETERS(
            {NULL, "NAME", "name", "The sandbox; 'default' always exists", .required = true},
            {"format", "FORMAT", NULL, "export lines (the default), or a file for --env-file",
             .choices = "shell|docker"},
            {"proxy-address", "HOST:PORT", "proxy_address", "Where the sandbox finds the proxy"},
            {"ca-path", "PATH", "ca_path", "Where the sandbox finds the CA bundle"}),
        .answer = answer_env,
    },
    {0},
};
