#include "proxyd/takeover/estate.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxyd/control/call.h"
#include "proxyd/ingress/names.h"

static const char *const kinds[] = {
    [LISTEN_PROXY] = "proxy",     [LISTEN_TRANSPARENT] = "transparent",
    [LISTEN_DNS_UDP] = "dns-udp", [LISTEN_DNS_TCP] = "dns-tcp",
    [LISTEN_METRICS] = "metrics",
};

static bool offer_listeners(const struct deployment *deployment, int channel, struct error *err)
{
    for (size_t i = 0; i < deployment->listener_count; i++) {
        const struct listener *listener = deployment->listeners[i];
        char text[ENDPOINT_TEXT_SIZE];
        json_t *members =
            JSON_PACK("{s:o, s:s, s:s}", "address",
                      json_text(slice_of(endpoint_format(&listener->endpoint, text))), "kind",
                      kinds[listener->gate.kind], "sandbox", listener->gate.owner);
        if (!wire_pass(channel, "listener", members, listener->fd, err))
            return false;
    }
    return true;
}

/* In two messages, since its sockets may be all that one can carry. */
static bool offer_lease(void *channel, const struct lease_deed *deed, struct error *err)
{
    return wire_pass(*(int *)channel, "lease", xcheck(json_deep_copy(deed->terms)),
                     deed->connection, err) &&
           wire_send(*(int *)channel, "loan", NULL, deed->sockets, err);
}

bool estate_offer(const struct estate *estate, int channel, struct error *err)
{
    return wire_pass(channel, "offer", predecessors_introduce(), estate->control_socket, err) &&
           offer_listeners(crew_deployment(estate->crew), channel, err) &&
           leases_each(estate->leases, offer_lease, &channel, err) &&
           predecessors_offer(estate->predecessors, channel, err) &&
           wire_send(channel, "offered", NULL, NULL, err);
}

static bool read_gate(const json_t *members, struct gate *gate)
{
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        gate->kind = (enum listen_kind)kind;
        if (slice_equal(json_slice(json_object_get(members, "kind")), slice_of(kinds[kind])))
            return slice_to_string(json_slice(json_object_get(members, "sandbox")), gate->owner,
                                   sizeof gate->owner);
    }
    return false;
}

static bool keep_listener(struct offer *offer, struct message *message, struct error *err)
{
    struct endpoint endpoint;
    struct gate gate = {0};
    if (!endpoint_parse(json_slice(json_object_get(message->body, "address")), &endpoint, err))
        return false;
    if (!read_gate(message->body, &gate))
        return FAIL_INVALID(err, "it has a kind of listener that this release lacks");
    int fd = message_take_descriptor(message, err);
    if (fd >= 0)
        deployment_adopt(offer->sockets, &endpoint, &gate, fd);
    return fd >= 0;
}

static bool check_version(const json_t *introduction, struct error *err)
{
    json_int_t version = json_integer_value(json_object_get(introduction, "version"));
    return version == TAKEOVER_VERSION ||
           FAIL(err, ERROR_CONFLICT,
                "a running proxyd speaks version %lld of the takeover, and this one %d", version,
                TAKEOVER_VERSION);
}

static bool keep(struct offer *offer, struct message *message, struct error *err)
{
    if (message_is(message, "listener"))
        return keep_listener(offer, message, err);
    if (message_is(message, "predecessor") && !check_version(message->body, err))
        return false;
    offer->others = xgrow(offer->others, offer->other_count, sizeof *offer->others);
    offer->others[offer->other_count++] = *message;
    *message = (struct message){0};
    return true;
}

bool offer_receive(struct offer *offer, int channel, struct error *err)
{
    AUTO_MESSAGE struct message message = {0};
    offer->sockets = xcalloc(1, sizeof *offer->sockets);
    if (!wire_receive(channel, WIRE_PATIENCE, &message, err) || !check_version(message.body, err) ||
        (offer->control_socket = message_take_descriptor(&message, err)) < 0)
        return false;
    offer->introduction = json_incref(message.body);
    while (wire_receive(channel, WIRE_PATIENCE, &message, err)) {
        if (message_is(&message, "offered"))
            return true;
        if (!keep(offer, &message, err))
            return false;
    }
    return false;
}

bool offer_accept(struct offer *offer, const struct estate *estate, struct error *err)
{
    for (size_t i = 0; i < offer->other_count; i++) {
        struct message *message = &offer->others[i];
        bool is_lease = message_is(message, "lease") && i + 1 < offer->other_count;
        if (!is_lease && !message_is(message, "predecessor"))
            return FAIL_INVALID(err, "it offers something that this release does not know");
        int fd = message_take_descriptor(message, err);
        if (fd < 0)
            return false;
        if (!is_lease) {
            predecessors_add(estate->predecessors, fd, message->body);
            continue;
        }
        const struct lease_deed deed = {message->body, fd, &offer->others[++i].passed};
        bool adopted = leases_adopt(estate->leases, &deed, err);
        close(fd);
        if (!adopted)
            return FAIL_PREFIX(err, "a lease of `policyctl run`");
    }
    return true;
}

void offer_free(struct offer *offer)
{
    for (size_t i = 0; i < offer->other_count; i++)
        message_free(&offer->others[i]);
    free(offer->others);
    deployment_free(offer->sockets);
    json_decref(offer->introduction);
    if (offer->control_socket >= 0)
        close(offer->control_socket);
}

bool estate_send_names(const struct estate *estate, int channel, struct error *err)
{
    json_auto_t *books = names_export(crew_names(estate->crew));
    for (size_t i = 0; i < json_array_size(books); i++) {
        if (!wire_send(channel, "names", json_incref(json_array_get(books, i)), NULL, err))
            return false;
    }
    return wire_send(channel, "paused", NULL, NULL, err);
}

bool estate_receive_names(const struct estate *estate, int channel, struct error *err)
{
    AUTO_MESSAGE struct message message = {0};
    while (wire_receive(channel, WIRE_PATIENCE, &message, err)) {
        if (message_is(&message, "paused"))
            return true;
        if (!names_import(crew_names(estate->crew), message.body))
            return FAIL_INVALID(err, "the names that a sandbox has resolved cannot be read");
    }
    return false;
}
