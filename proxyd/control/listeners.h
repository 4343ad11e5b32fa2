/* The listeners that a generation asks for: those of the settings, and each sandbox's own. */
#pragma once

#include "proxyd/control/generation.h"
#include "proxyd/control/sandbox.h"

struct shared_listeners {
    struct {
        const char *name;
        const struct endpoint_list *list;
    } keys[4];
};

struct shared_listeners listeners_shared(const struct settings *settings);

/* The caller frees the items. */
struct endpoint_list listeners_collect(const struct generation *generation);

/* ERROR_CONFLICT if `listener` could not be bound beside a sandbox's own. */
MUST_CHECK bool listeners_check_sandboxes(const struct sandbox_directory *sandboxes,
                                          const struct endpoint *listener, struct error *err);

/* The same, beside the other listeners of the settings. */
MUST_CHECK bool listeners_check_settings(const struct settings *settings,
                                         const struct endpoint *listener, struct error *err);

/* The same, beside the control socket at `socket_path`. */
MUST_CHECK bool listeners_check_control(const char *socket_path, const struct endpoint *listener,
                                        struct error *err);
