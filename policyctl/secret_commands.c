#include "common/text.h"
#include "policyctl/answer.h"
#include "policyctl/arguments.h"
#include "policyctl/secret_import.h"
#include "policyctl/secret_view.h"

#define LONGEST_INPUT (64 * KIB)

static bool asks(const struct invocation *call, const char *key)
{
    return json_object_get(call->request, key) != NULL;
}

static int count_sources(const struct invocation *call)
{
    return asks(call, "value") + asks(call, "command") + asks(call, "ref") +
           invocation_has(call, "value-stdin") + invocation_has(call, "password-stdin");
}

static bool read_value(struct invocation *call, struct error *err)
{
    AUTO_BUF struct buf input = {.secret = true};
    if (!console_read_secret(call->console, LONGEST_INPUT, &input, err))
        return false;
    if (text_is_utf16(buf_slice(&input)))
        return FAIL_INVALID(err, "the value on standard input is UTF-16 text; convert it, as with "
                                 "'iconv -f UTF-16 -t UTF-8'");
    json_t *value = arguments_string(buf_slice(&input));
    return json_object_set_new(call->request, "value", value) == 0 ||
           FAIL_INVALID(err, "the value on standard input is not UTF-8 text; encode it, as in "
                             "base64");
}

static bool check_scope(const struct invocation *call, struct error *err)
{
    bool everywhere = invocation_has(call, "global") || invocation_has(call, "all-sandboxes");
    if (everywhere && asks(call, "sandbox"))
        return FAIL_INVALID(err, "one sandbox and all of them were both asked for; keep one flag");
    return everywhere || asks(call, "sandbox") || !asks(call, "registry") ||
           FAIL_INVALID(err, "a registry's login may let a guest push images, so say who gets it: "
                             "--sandbox NAME or --all-sandboxes");
}

/* What can be seen to be wrong is refused before anyone types a secret. */
static bool prepare_set(struct invocation *call, struct error *err)
{
    if (asks(call, "service") == asks(call, "registry"))
        return FAIL_INVALID(err,
                            "say what the secret is for by exactly one of SERVICE and --registry; "
                            "for example: policyctl %s",
                            call->command->example);
    if (asks(call, "registry") && !asks(call, "username"))
        return FAIL_INVALID(err, "a registry's login needs a user; give --username");
    if (count_sources(call) > 1)
        return FAIL_INVALID(err, "give the secret by only one of --token, --password-stdin, "
                                 "--command and --ref");
    return check_scope(call, err) && (asks(call, "value") || asks(call, "command") ||
                                      asks(call, "ref") || read_value(call, err));
}

static bool prepare_set_custom(struct invocation *call, struct error *err)
{
    if (count_sources(call) != 1)
        return FAIL_INVALID(err, "give the secret by exactly one of --value, --value-stdin, "
                                 "--command and --ref");
    return check_scope(call, err) &&
           (!invocation_has(call, "value-stdin") || read_value(call, err));
}

static bool prepare_remove(struct invocation *call, struct error *err)
{
    int selectors =
        asks(call, "name") + asks(call, "placeholder") + asks(call, "registry") + asks(call, "all");
    if (selectors != 1)
        return FAIL_INVALID(err, "say which secret by exactly one of NAME, --placeholder, "
                                 "--registry and --all; 'policyctl secret ls' shows them");
    if (!asks(call, "all") || invocation_has(call, "force"))
        return true;
    const char *loss = asks(call, "global") ? "every global secret, and every binding"
                                            : "every secret and binding, global or of a sandbox";
    return console_confirm(call->console,
                           asks(call, "sandbox") ? "every secret of that sandbox" : loss, err);
}

/* clang-format off */
#define SHARED_PARAMETERS                                                                          \
    {"command", "COMMAND", "command", "A shell command that prints the secret", PARAMETER_SECRET}, \
    {"ref", "REFERENCE", "ref", "An op:// reference, or an AWS Secrets Manager ARN",               \
     PARAMETER_SECRET},                                                                            \
    {"refresh", "DURATION", "refresh", "How long their output is kept (default: 55m)"},            \
    {"mode", "MODE", "mode", "When a whole field is set: always (default), sentinel or strict",    \
     .offers = "always|sentinel|strict"},                                                          \
    {"no-scrub", NULL, "no_scrub", "Do not mask the secret in responses", PARAMETER_SWITCH},       \
    {"sandbox", "NAME", "sandbox", "For this sandbox only"},                                       \
    {"global", NULL, NULL, "For every sandbox (the default)", PARAMETER_SWITCH, .letter = 'g'}
/* clang-format on */

const struct command secret_commands[] = {
    {
        .words = "secret set",
        .summary = "Store a service's key, or a registry's login",
        .details = "The secret is read from the terminal, unseen, or from standard input, unless a "
                   "flag gives it. A secret opens no egress by itself: allow its hosts too.",
        .example = "secret set github --command 'gh auth token'",
        .parameters = PARAMETERS(
            {NULL, "SERVICE", "service", "One that is built in, such as anthropic, or a kit's"},
            {"token", "VALUE", "value", "The secret, which your shell's history may keep",
             PARAMETER_SECRET, .letter = 't'},
            SHARED_PARAMETERS,
            {"force", NULL, "force", "Accept a SERVICE that looks like a mistake", PARAMETER_SWITCH,
             .letter = 'f'},
            {"registry", "HOST", "registry", "Store this registry's login instead"},
            {"username", "USER", "username", "The registry's user"},
            {"password-stdin", NULL, NULL, "Read the password from standard input",
             PARAMETER_SWITCH},
            {"registry-auth-endpoint", "URL", "auth_endpoint",
             "The registry's token endpoint, if it is on another host"},
            {"all-sandboxes", NULL, NULL, "Give the login to every sandbox", PARAMETER_SWITCH}),
        .prepare = prepare_set,
        .operation = "secrets.set",
        .render = secret_render_set,
    },
    {
        .words = "secret set-custom",
        .summary = "Store a secret for any other host",
        .details = "The sandbox holds only a placeholder. A secret opens no egress by itself: "
                   "allow its hosts too.",
        .example = "secret set-custom --host api.example.com --env API_KEY --header Authorization "
                   "--value-stdin",
        .parameters = PARAMETERS(
            {"host", "HOST", "hosts", "Where it may be sent; port 443 unless one is given",
             PARAMETER_REPEATED, .required = true},
            {"value", "VALUE", "value", "The secret, which your shell's history may keep",
             PARAMETER_SECRET},
            {"value-stdin", NULL, NULL, "Read the secret from standard input", PARAMETER_SWITCH},
            {"env", "VARIABLE", "env", "The variable in which 'sandbox env' puts the placeholder"},
            {"placeholder", "TEXT", "placeholder", "The placeholder's shape, such as 'sk-{rand}'"},
            {"header", "NAME", "header", "Touch only this request field (recommended)"},
            {"format", "FORMAT", "format", "Set that whole field, such as 'Bearer %s'"},
            {"path", "PATTERN", "path", "Send it only to these paths, such as '/v1/**'"},
            {"allow-cleartext", NULL, "allow_cleartext", "Send it over plain HTTP too, on port 80",
             PARAMETER_SWITCH},
            SHARED_PARAMETERS),
        .prepare = prepare_set_custom,
        .operation = "secrets.set_custom",
        .render = secret_render_set,
    },
    {
        .words = "secret import",
        .summary = "Store the keys that your environment holds, or sbx's bindings",
        .example = "secret import --all --dry-run",
        .parameters = PARAMETERS(
            {NULL, "SERVICE", "service", "Only this built-in service's key", PARAMETER_SECRET},
            {"all", NULL, NULL, "Every key that is found", PARAMETER_SWITCH},
            {"force", NULL, "force", "Replace keys that are stored already", PARAMETER_SWITCH,
             .letter = 'f'},
            {"sandbox", "NAME", "sandbox", "For this sandbox only"},
            {"bindings", "FILE", NULL, "Approve the domains in sbx's credentials.yaml instead"},
            {"dry-run", NULL, "dry_run", "Show what would be stored", PARAMETER_SWITCH}),
        .answer = secret_import_answer,
        .render = secret_render_import,
    },
    {
        .words = "secret bind",
        .summary = "Approve further domains for a service's key",
        .example = "secret bind github ghe.example.com",
        .parameters = PARAMETERS(
            {NULL, "SERVICE", "service", "One that is built in, or a kit's", .required = true},
            {NULL, "DOMAIN", "domains", "A host or a pattern; port 443 unless one is given",
             PARAMETER_REPEATED},
            {"remove", NULL, "remove", "Withdraw these domains, or all if none is given",
             PARAMETER_SWITCH}),
        .operation = "secrets.bind",
        .render = secret_render_bind,
    },
    {
        .words = "secret ls",
        .summary = "List the secrets, never their values",
        .example = "secret ls --sandbox web",
        .parameters = PARAMETERS(
            {"sandbox", "NAME", "sandbox", "Only this sandbox's own"},
            {"global", NULL, "global", "Only the global ones", PARAMETER_SWITCH, .letter = 'g'},
            {"service", "NAME", "service", "Only this service's keys, logins and bindings"}),
        .operation = "secrets.list",
        .render = secret_render_list,
    },
    {
        .words = "secret rm",
        .summary = "Remove a secret",
        .example = "secret rm anthropic",
        .parameters = PARAMETERS(
            {NULL, "NAME", "name", "Its service or variable; a global one unless with --sandbox"},
            {"placeholder", "TEXT", "placeholder", "The custom one that has this placeholder"},
            {"registry", "HOST", "registry", "This registry's login"},
            {"all", NULL, "all", "All of them, and the bindings", PARAMETER_SWITCH},
            {"sandbox", "NAME", "sandbox", "Only among this sandbox's own, OAuth logins included"},
            {"global", NULL, "global", "Only among the global ones", PARAMETER_SWITCH,
             .letter = 'g'},
            {"force", NULL, NULL, "Do not ask before --all", PARAMETER_SWITCH, .letter = 'f'}),
        .prepare = prepare_remove,
        .operation = "secrets.remove",
        .render = secret_render_remove,
    },
    {0},
};
