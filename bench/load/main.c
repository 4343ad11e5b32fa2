/* A load generator that can CONNECT. It compares every response with a file, and exits 1 at the
 * first that differs.
 *
 * So that its caller can leave setting up and closing out of a measurement, it works in steps:
 * it warms up each connection, with the query "?first", and prints its totals; waits for a line
 * on standard input; runs for the given time and prints its totals again; and waits for another
 * line. With no time given, each step is one request on each connection. */
#include "bench/load/load.h"

#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STALL_SECONDS = 20,
    WARM_MILLISECONDS = 100, /* enough for a proxy to fill its pool of upstream connections */
    /* Thousands opened at once would measure a proxy's memory in a burst, and not at rest. */
    OPENED_AT_ONCE = 16
};

static const char USAGE[] =
    "usage: bench-load --proxy-port N --host NAME --port N --path PATH --expect FILE\n"
    "                  --connections N [--milliseconds N] [--proxy-address IP] [--source IP]\n"
    "                  [--connect | --absolute] [--ca FILE] [--streams N | --reconnect]";

static void on_stall(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)timer, (void)events;
    errx(1, "no response for %d seconds", STALL_SECONDS);
}

static void format_requests(struct run *run, const char *query)
{
    const struct plan *plan = &run->plan;
    free(run->target);
    free(run->request);
    if (asprintf(&run->target, "%s%s", plan->path, query) < 0 ||
        asprintf(&run->request,
                 "GET %s%s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench-load\r\nAccept: */*\r\n\r\n",
                 plan->absolute ? "http://" : "", plan->absolute ? run->authority : "", run->target,
                 run->authority) < 0)
        errx(1, "out of memory");
}

/* Each client makes at least one request, and finishes those that it has begun. Returns the
 * seconds that this took. */
static double run_for(struct run *run, struct client *clients, long milliseconds)
{
    long count = run->plan.connections, batch = milliseconds ? count : OPENED_AT_ONCE;
    ev_now_update(EV_DEFAULT);
    ev_tstamp start = ev_time();
    run->deadline = milliseconds ? start + (double)milliseconds / 1000 : 0;
    ev_timer_again(EV_DEFAULT, &run->stall);
    for (long first = 0; first < count; first += batch) {
        for (long i = first; i < count && i < first + batch; i++)
            client_begin(&clients[i]);
        ev_unref(EV_DEFAULT); /* the timer alone must not keep the loop running */
        ev_run(EV_DEFAULT, 0);
        ev_ref(EV_DEFAULT);
    }
    return ev_time() - start;
}

static void end_step(struct run *run, double seconds)
{
    tally_print(run, seconds);
    if (fflush(stdout) != 0 || getchar() != '\n')
        errx(1, "expected an empty line on standard input");
}

static long parse_number(const char *text)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (*end || value <= 0)
        errx(2, "\"%s\" is not a positive number", text);
    return value;
}

static struct plan parse_plan(int argc, char **argv)
{
    struct plan plan = {.proxy_address = "127.0.0.1", .source = "127.0.0.1"};
    const struct {
        const char *name;
        long *number;
        const char **text;
        bool *flag;
    } fields[] = {
        {"proxy-port", .number = &plan.proxy_port},
        {"port", .number = &plan.port},
        {"connections", .number = &plan.connections},
        {"milliseconds", .number = &plan.milliseconds},
        {"streams", .number = &plan.streams},
        {"proxy-address", .text = &plan.proxy_address},
        {"source", .text = &plan.source},
        {"host", .text = &plan.host},
        {"path", .text = &plan.path},
        {"expect", .text = &plan.expect_file},
        {"ca", .text = &plan.ca_file},
        {"connect", .flag = &plan.connect},
        {"absolute", .flag = &plan.absolute},
        {"reconnect", .flag = &plan.reconnect},
    };
    enum {
        COUNT = sizeof fields / sizeof *fields
    };
    struct option options[COUNT + 1] = {0};
    for (int i = 0; i < COUNT; i++)
        options[i] = (struct option){fields[i].name, !fields[i].flag, NULL, i};

    for (int i; (i = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (i >= COUNT)
            errx(2, "%s", USAGE);
        if (fields[i].number)
            *fields[i].number = parse_number(optarg);
        else if (fields[i].text)
            *fields[i].text = optarg;
        else
            *fields[i].flag = true;
    }
    if (!plan.proxy_port || !plan.port || !plan.connections || !plan.host || !plan.path ||
        !plan.expect_file || (plan.connect && plan.absolute) ||
        (plan.streams && (!plan.ca_file || plan.reconnect)))
        errx(2, "%s", USAGE);
    return plan;
}

static void map_expected(struct run *run)
{
    struct stat status;
    int fd = open(run->plan.expect_file, O_RDONLY);
    if (fd < 0 || fstat(fd, &status) != 0)
        err(2, "%s", run->plan.expect_file);
    run->expected_length = (size_t)status.st_size;
    run->expected = mmap(NULL, run->expected_length, PROT_READ, MAP_PRIVATE, fd, 0);
    if (run->expected == MAP_FAILED)
        err(2, "%s", run->plan.expect_file);
    close(fd);
}

static SSL_CTX *make_tls_context(const struct plan *plan)
{
    const char *offer = plan->streams ? "\2h2" : "\10http/1.1";
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_load_verify_file(context, plan->ca_file) ||
        SSL_CTX_set_alpn_protos(context, (const unsigned char *)offer, (unsigned)strlen(offer)) !=
            0)
        fail_tls("loading the CA");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}

int main(int argc, char **argv)
{
    static struct run run;
    (void)signal(SIGPIPE, SIG_IGN);
    run.plan = parse_plan(argc, argv);
    run.tls = run.plan.ca_file ? make_tls_context(&run.plan) : NULL;
    map_expected(&run);
    ev_timer_init(&run.stall, on_stall, 0, STALL_SECONDS);

    long count = run.plan.connections;
    struct client *clients = calloc((size_t)count, sizeof *clients);
    if (!clients || asprintf(&run.authority, "%s:%ld", run.plan.host, run.plan.port) < 0 ||
        asprintf(&run.connect_request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", run.authority,
                 run.authority) < 0)
        errx(1, "out of memory");
    for (long i = 0; i < count; i++)
        client_init(&clients[i], &run, (unsigned)i);

    format_requests(&run, "?first");
    double warming = run_for(&run, clients, 0);
    if (run.plan.milliseconds)
        warming += run_for(&run, clients, WARM_MILLISECONDS);
    end_step(&run, warming);
    format_requests(&run, "");
    end_step(&run, run_for(&run, clients, run.plan.milliseconds));

    for (long i = 0; i < count; i++)
        client_close(&clients[i]);
    free(clients);
    return 0;
}
