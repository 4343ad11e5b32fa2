#include "proxyd/takeover/heir.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/home.h"
#include "common/log.h"
#include "proxyd/control/tenure.h"

struct heir {
    int channel;
    struct offer offer;
    struct deployment *rehearsal; /* the offered sockets that it will use, and those it has bound */
};

/* The answer comes on the channel, whose other end goes with the request. */
static bool ask(struct heir *heir, int connection, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL_ERRNO(err, "cannot make a channel to it");
    heir->channel = ends[0];
    AUTO_FREE char *body = xformat("{\"versions\":[%d]}", TAKEOVER_VERSION);
    AUTO_FREE char *request =
        xformat("POST /v1/operations/" TAKEOVER_OPERATION " HTTP/1.1\r\nHost: postern\r\n"
                "Content-Type: application/json\r\n"
                "Content-Length: %zu\r\n\r\n%s",
                strlen(body), body);
    bool sent = descriptors_send(connection, slice_of(request),
                                 &(struct descriptors){{ends[1]}, 1}) == (ssize_t)strlen(request) ||
                FAIL_ERRNO(err, "cannot ask it");
    close(ends[1]);
    return sent && wire_prepare(heir->channel, err);
}

struct heir *heir_apply(const char *home, const struct control_options *options, struct error *err)
{
    int connection = home_connect(home, HOME_PATIENCE, err);
    if (connection < 0)
        return NULL;
    struct heir *heir = xcalloc(1, sizeof *heir);
    heir->channel = heir->offer.control_socket = -1;
    bool offered = ask(heir, connection, err) && offer_receive(&heir->offer, heir->channel, err);
    close(connection);
    if (offered && (heir->rehearsal = deployment_rehearse(options, heir->offer.sockets, err)))
        return heir;
    err->code = ERROR_CONFLICT;
    heir_free(heir);
    return NULL;
}

struct control *heir_open_home(struct heir *heir, const struct control_options *options,
                               struct error *err)
{
    AUTO_MESSAGE struct message message = {0};
    if (!wire_send(heir->channel, "rehearsed", NULL, NULL, err) ||
        !wire_receive(heir->channel, WIRE_PATIENCE, &message, err))
        return NULL;
    int lock = message_take_descriptor(&message, err);
    return lock < 0 ? NULL : control_inherit(options, lock, err);
}

const struct deployment *heir_sockets(const struct heir *heir)
{
    return heir->rehearsal;
}

int heir_take_control_socket(struct heir *heir)
{
    int fd = heir->offer.control_socket;
    heir->offer.control_socket = -1;
    return fd;
}

/* The crew shares these listeners, so no change may run while they are let go. */
static void release_sockets(struct heir *heir, struct crew *crew)
{
    deployment_free(heir->rehearsal);
    crew_empty_unused(crew, heir->offer.sockets);
    deployment_free(heir->offer.sockets);
    heir->rehearsal = heir->offer.sockets = NULL;
}

static bool succeed(struct heir *heir, const struct estate *estate, struct error *err)
{
    if (!offer_accept(&heir->offer, estate, err) ||
        !wire_send(heir->channel, "started", NULL, NULL, err) ||
        !estate_receive_names(estate, heir->channel, err) ||
        !wire_send(heir->channel, "serving", NULL, NULL, err))
        return false;
    crew_resume(estate->crew);
    log_info("took over from the proxyd with pid %lld",
             json_integer_value(json_object_get(heir->offer.introduction, "pid")));
    predecessors_add(estate->predecessors, heir->channel, heir->offer.introduction);
    heir->channel = -1;
    predecessors_update(estate->predecessors);
    release_sockets(heir, estate->crew); /* last, when the old daemon has closed its copies */
    return true;
}

bool heir_succeed(struct heir *heir, const struct estate *estate, struct error *err)
{
    leases_hold(estate->leases);
    control_hold(estate->control);
    bool ok = succeed(heir, estate, err);
    if (!ok) {
        leases_yield(estate->leases);
        predecessors_forget(estate->predecessors);
    }
    control_release(estate->control);
    leases_release(estate->leases);
    return ok;
}

void heir_withdraw(const struct estate *estate)
{
    if (!estate->control)
        return;
    control_hold(estate->control);
    control_yield(estate->control);
    control_release(estate->control);
}

void heir_free(struct heir *heir)
{
    if (!heir)
        return;
    deployment_free(heir->rehearsal);
    offer_free(&heir->offer);
    if (heir->channel >= 0)
        close(heir->channel);
    free(heir);
}
