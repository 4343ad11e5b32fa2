#include "proxyd/control/listeners.h"

#include "common/alloc.h"
#include "common/text.h"

struct shared_listeners listeners_shared(const struct settings *settings)
{
    return (struct shared_listeners){{
        {"listen.proxy", &settings->listen_proxy},
        {"listen.transparent", &settings->listen_transparent},
        {"listen.dns", &settings->listen_dns},
        {"listen.metrics", &settings->listen_metrics},
    }};
}

static void append(struct endpoint_list *list, const struct endpoint *endpoint)
{
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = *endpoint;
}

struct endpoint_list listeners_collect(const struct generation *generation)
{
    const struct shared_listeners shared = listeners_shared(generation->settings);
    size_t sandboxes = sandbox_count(generation->sandboxes);
    struct endpoint_list all = {0};
    for (size_t key = 0; key < COUNT_OF(shared.keys); key++) {
        for (size_t i = 0; i < shared.keys[key].list->count; i++)
            append(&all, &shared.keys[key].list->items[i]);
    }
    for (size_t i = 0; i < sandboxes; i++) {
        const struct sandbox *sandbox = sandbox_at(generation->sandboxes, i);
        if (sandbox->has_listener)
            append(&all, &sandbox->listener);
    }
    return all;
}

/* A wildcard takes the clients of its own family only. */
static bool covers(const struct address *bound, const struct address *other)
{
    if (address_is_unspecified(bound))
        return address_is_ipv4(bound) == address_is_ipv4(other);
    return address_equal(bound, other);
}

static bool clash(const struct endpoint *a, const struct endpoint *b)
{
    if (a->path[0] || b->path[0])
        return strcmp(a->path, b->path) == 0;
    return a->port == b->port &&
           (covers(&a->address, &b->address) || covers(&b->address, &a->address));
}

static bool fail_clash(const struct endpoint *listener, const char *owner, struct error *err)
{
    char text[ENDPOINT_TEXT_SIZE];
    return FAIL(err, ERROR_CONFLICT, "the listener %s clashes with %s; choose another %s",
                SHOWN(slice_of(endpoint_format(listener, text))), owner,
                listener->path[0] ? "path" : "port");
}

bool listeners_check_sandboxes(const struct sandbox_directory *sandboxes,
                               const struct endpoint *listener, struct error *err)
{
    for (size_t i = 0; i < sandbox_count(sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(sandboxes, i);
        if (sandbox->has_listener && clash(listener, &sandbox->listener)) {
            AUTO_FREE char *owner = xformat("that of sandbox '%s'", sandbox->name);
            return fail_clash(listener, owner, err);
        }
    }
    return true;
}

bool listeners_check_settings(const struct settings *settings, const struct endpoint *listener,
                              struct error *err)
{
    const struct shared_listeners shared = listeners_shared(settings);
    for (size_t key = 0; key < COUNT_OF(shared.keys); key++) {
        for (size_t i = 0; i < shared.keys[key].list->count; i++) {
            const struct endpoint *other = &shared.keys[key].list->items[i];
            if (other != listener && clash(listener, other))
                return fail_clash(listener, shared.keys[key].name, err);
        }
    }
    return true;
}

bool listeners_check_control(const char *socket_path, const struct endpoint *listener,
                             struct error *err)
{
    return strcmp(listener->path, socket_path) != 0 ||
           fail_clash(listener, "the control socket", err);
}
