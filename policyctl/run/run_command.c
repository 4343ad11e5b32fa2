#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "common/home.h"
#include "common/owner.h"
#include "policyctl/kit_file.h"
#include "policyctl/kit_view.h"
#include "policyctl/remote.h"
#include "policyctl/run/confinement.h"
#include "policyctl/run/launcher.h"
#include "policyctl/run/layout.h"
#include "policyctl/run/network.h"
#include "policyctl/run/summary.h"
#include "proxyd/control/bundle.h"
#include "proxyd/control/call.h"

#define RETRY_PAUSE (20 * MILLISECOND)

struct lease {
    int connection; /* the daemon serves the run for as long as this is open */
    json_t *grant;
};

static json_t *lease_request(const struct invocation *call, const struct descriptors *listeners)
{
    AUTO_FREE char *proxy = xformat("127.0.0.1:%d", INSIDE_PROXY_PORT);
    return JSON_PACK(
        "{s:O*, s:O*, s:O*, s:O*, s:o, s:s, s:s}", "sandbox",
        json_object_get(call->request, "sandbox"), "allow", json_object_get(call->request, "allow"),
        "kits", json_object_get(call->request, "kits"), "approve",
        json_object_get(call->request, "approve"), "listeners", network_purposes(listeners),
        "proxy_address", proxy, "ca_path", INSIDE_FOLDER "/" BUNDLE_FILE);
}

/* A daemon that is just stopping is waited out, and replaced. Asking again is always safe, since
 * whatever an attempt made went with its connection. */
static bool open_lease(struct lease *lease, const struct invocation *call, const char *home,
                       const struct descriptors *listeners, struct error *err)
{
    json_auto_t *request = lease_request(call, listeners);
    for (int64_t deadline = clock_monotonic() + HOME_PATIENCE;; usleep(RETRY_PAUSE)) {
        lease->connection = launcher_connect(home, err);
        if (lease->connection < 0)
            return false;
        if (remote_call_passing(lease->connection, CONTROL_OPEN_LEASE, request, listeners,
                                &lease->grant, err) == REMOTE_ANSWERED)
            return true;
        close(lease->connection);
        if (err->code != ERROR_UNAVAILABLE || clock_monotonic() >= deadline)
            return false;
    }
}

static bool daemon_hung_up(const struct lease *lease, int64_t patience)
{
    struct pollfd watched = {lease->connection, POLLIN};
    return poll(&watched, 1, (int)(patience / MILLISECOND)) > 0;
}

/* Waits until the daemon has cleaned up, so that the caller's next command finds nothing left. */
static void close_lease(struct lease *lease)
{
    shutdown(lease->connection, SHUT_WR);
    daemon_hung_up(lease, HOME_PATIENCE);
    close(lease->connection);
    json_decref(lease->grant);
}

static void pass_on_warnings(struct console *console, const struct lease *lease)
{
    const json_t *warnings = json_object_get(lease->grant, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        console_note(console, "Warning: %s", json_string_value(json_array_get(warnings, i)));
    console_flush_notes(console);
}

static void summarise(struct invocation *call, const struct lease *lease)
{
    struct error err;
    if (daemon_hung_up(lease, 0))
        console_note(call->console, "Warning: proxyd stopped during the run, and the command had "
                                    "no network from then on");
    else if (!summary_write(call, lease->grant, &err))
        console_note(call->console, "Warning: cannot list what was blocked: %s", err.message);
    console_flush_notes(call->console);
}

/* Returns only if the command could not be run. */
static bool run(struct invocation *call, struct error *err)
{
    json_auto_t *kits = kit_files_attach(call, err);
    AUTO_FREE char *home = kits ? home_prepare(invocation_text(call, "home"), err) : NULL;
    if (!home)
        return false;
    /* In the run's user namespace root could not read it. */
    if (owner_is_another(home))
        return FAIL_INVALID(err,
                            "run needs a home of your own, and %s is another user's; leave out "
                            "sudo, or give another with --home",
                            home);
    struct confinement confinement;
    struct lease lease = {0};
    if (!confinement_begin(&confinement, call->rest, home, err) ||
        !kit_view_confirm_exposures(call, kits, err) ||
        !open_lease(&lease, call, home, &confinement.listeners, err)) {
        confinement_end(&confinement);
        return false;
    }
    pass_on_warnings(call->console, &lease);
    int status = 0;
    bool ran = confinement_run(&confinement, json_object_get(lease.grant, "env"), &status, err);
    confinement_end(&confinement);
    if (ran)
        summarise(call, &lease);
    close_lease(&lease);
    if (ran)
        confinement_exit_like(status);
    return false;
}

const struct command run_commands[] = {
    {
        .words = "run",
        .summary = "Run a command whose only way to the network is Postern",
        .details = "Needs no root, and starts a daemon if none runs. It confines the network, not "
                   "the files: the command can change whatever you can, but for Postern's home, "
                   "/run and $XDG_RUNTIME_DIR. The exit status is the command's.",
        .example = "run --allow example.com -- curl https://example.com",
        .parameters = PARAMETERS(
            {NULL, "-- COMMAND...", "command", "The program and its arguments", PARAMETER_REST,
             .required = true},
            {"allow", "RESOURCE", "allow", "Allow these for this run, beside the global rules",
             PARAMETER_REPEATED},
            {"kit", "FILE", NULL, "Grant what this kit asks for, for this run", PARAMETER_REPEATED},
            {"kit-arg", "KEY=VALUE", NULL, "A value for the kits that declare this arg",
             PARAMETER_PAIRS},
            {"approve", NULL, "approve", "Let the kits send secrets to the domains that they name",
             PARAMETER_SWITCH},
            {"sandbox", "NAME", "sandbox", "Run as this sandbox, not as a temporary one"}),
        .stream = run,
    },
    {0},
};
