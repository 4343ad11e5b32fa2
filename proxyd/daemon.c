#include "proxyd/daemon.h"

#include <ares.h>
#include <jansson.h>
#include <malloc.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/resource.h>

#include "audit/management.h"
#include "common/clock.h"
#include "common/home.h"
#include "common/log.h"
#include "common/path.h"
#include "proxyd/api/server.h"
#include "proxyd/control/op_secrets.h"
#include "proxyd/control/org_watch.h"
#include "proxyd/crew.h"
#include "proxyd/deployment.h"
#include "proxyd/helper/brokerage.h"
#include "proxyd/helper/helper.h"
#include "proxyd/notify.h"
#include "proxyd/privilege/privilege.h"

#define TICK (2 * SECOND)
#define LINGER (3 * SECOND)
#define DRAIN_TICK (10 * MILLISECOND)

static void prepare_process(sigset_t *signals)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    /* OpenSSL frees its large buffers after each read. The heap should not shrink each time. */
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    json_object_seed(0); /* while there is one thread, and /dev/urandom can be read */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    /* Every thread inherits the mask, so only await_signal sees these. */
    sigemptyset(signals);
    sigaddset(signals, SIGHUP);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, signals, NULL);
}

/* True if it has been told to stop. */
static bool await_signal(struct control *control, const sigset_t *signals, int64_t wait)
{
    const struct timespec timeout = {wait / SECOND, wait % SECOND * 1000};
    int received = sigtimedwait(signals, NULL, &timeout);
    struct error err;
    if (received != SIGHUP)
        return received > 0;
    notify_reloading();
    if (control_reload(control, &err))
        log_info("reloaded");
    else
        log_error("the reload failed, and nothing has changed: %s", err.message);
    notify_ready();
    return false;
}

/* The count goes on record, since nobody could ask for a counter after it. */
static void record_drain_timeout(struct control *control, size_t connections)
{
    struct error err;
    struct generation *current = control_current(control);
    if (!audit_record_drain_timeout(control_audit_writer(control), connections, clock_wall(),
                                    current->revision, &err))
        log_error("the drain's timeout was not recorded: %s", err.message);
    generation_unref(current);
}

static void drain(struct control *control, struct crew *crew, const sigset_t *signals)
{
    int64_t allowed = crew_drain(crew);
    int64_t until = clock_monotonic() + allowed;
    if (crew_connections(crew))
        log_info("draining %zu connections; signal again to stop at once", crew_connections(crew));
    while (crew_connections(crew) && clock_monotonic() < until &&
           !await_signal(control, signals, DRAIN_TICK))
        continue;
    size_t left = crew_connections(crew);
    bool overdue = clock_monotonic() >= until;
    if (left)
        log_warning("closing %zu connections that were still open at %s", left,
                    overdue ? "timeouts.drain" : "the second signal");
    if (left && overdue)
        record_drain_timeout(control, left);
}

/* With `needed_by`, it serves only for as long as there are leases. */
static void serve(struct control *control, struct crew *crew, struct leases *needed_by,
                  const sigset_t *signals)
{
    log_info("ready, with its home in %s", control_home(control));
    notify_ready();
    while (!await_signal(control, signals, TICK) &&
           !(needed_by && leases_retire(needed_by, LINGER))) {
        crew_tick(crew);
        control_switch_ca(control);
    }
    notify_stopping(); /* after a takeover it must be notify_close: see notify.h */
    drain(control, crew, signals);
}

static struct helper *start_helper(const char *home, const char *config_file, bool runs_programs,
                                   struct error *err)
{
    struct helper_terms terms = {.runs_programs = runs_programs};
    AUTO_FREE char *path =
        config_file ? path_absolute(config_file, NULL, err) : home_path(home, HOME_CONFIG);
    if (!path)
        return NULL;
    if (slice_to_string(slice_of(path), terms.config_file, sizeof terms.config_file))
        return helper_start(&terms, err);
    error_set(err, ERROR_INVALID, "the path of the configuration file is too long");
    return NULL;
}

/* Leaves the helper process as the only way outside. */
static bool confine(struct helper *helper, const char *home, struct error *err)
{
    static struct broker broker;
    broker = brokerage_of(helper);
    broker_set(&broker);
    /* Its configuration and the modules that this names may lie anywhere. */
    if (!OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL))
        return FAIL_OPENSSL(err, "cannot initialise OpenSSL");
    return privilege_drop(home, err);
}

bool daemon_run(const struct control_options *options, const struct daemon_options *own,
                struct error *err)
{
    sigset_t signals;
    prepare_process(&signals);
    notify_open();
    if (ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS)
        return FAIL(err, ERROR_INTERNAL, "cannot initialise c-ares");
    if (own->no_commands)
        secrets_forgo_commands();
    AUTO_FREE char *home = home_prepare(options->home, err);
    struct helper *helper =
        home ? start_helper(home, options->config_file, !own->no_commands, err) : NULL;
    struct control *control =
        helper && confine(helper, home, err) ? control_open(options, err) : NULL;
    struct crew *crew = control ? crew_start(control, helper, err) : NULL;
    struct leases *leases = crew ? leases_start(control, crew, err) : NULL;
    struct api *api = leases ? api_start(control, leases, err) : NULL;
    struct org_watch *watch = api ? org_watch_start(control, err) : NULL;
    bool started = watch != NULL;
    if (started)
        serve(control, crew, own->transient ? leases : NULL, &signals);
    org_watch_stop(watch);
    if (api)
        api_stop(api);
    leases_stop(leases);
    if (crew)
        crew_stop(crew);
    if (control)
        control_close(control);
    broker_set(NULL);
    helper_stop(helper);
    ares_library_cleanup();
    return started;
}

bool daemon_check(const struct control_options *options, struct error *err)
{
    struct deployment_plan plan = {.generation = control_preview(options, err)};
    if (!plan.generation)
        return false;
    plan.workers = plan.generation->settings->workers;
    struct deployment *deployment = deployment_new(&plan, err);
    bool ok = deployment != NULL;
    deployment_free(deployment);
    generation_unref(plan.generation);
    return ok;
}
