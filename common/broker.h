/* Files and addresses that a confined process may be unable to reach. Each call tries by itself
 * first, and turns to the broker, if one is set, when it is refused. Failures set errno. */
#pragma once

#include <sys/stat.h>

#include "common/address.h"

/* Each fails with ESRCH if the broker has gone. */
struct broker {
    void *context;
    int (*open)(void *context, const char *path);
    bool (*replace_config)(void *context, struct slice text, mode_t mode);
    bool (*bind)(void *context, int fd, const struct endpoint *endpoint);
    bool (*sweep)(void *context, const struct endpoint *endpoint);
};

/* While the process has one thread. NULL for none. */
void broker_set(const struct broker *broker);

/* Whether this thread's last call below failed because the broker has gone. */
bool broker_was_gone(void);

/* If so, says it in the message, in place of any other mend. errno is left as it was. Is false,
 * like FAIL. */
bool broker_explain(struct error *err);

/* For reading, with `flags` besides. The broker opens only regular files. */
MUST_CHECK int broker_open(const char *path, int flags);
MUST_CHECK bool broker_stat(const char *path, struct stat *info);

/* As file_replace. The broker replaces only the configuration file that it was started with. */
MUST_CHECK bool broker_replace_config(const char *path, struct slice text, mode_t mode,
                                      struct error *err);

/* A Unix socket takes the place of a dead one, and gets mode 0660. */
MUST_CHECK bool broker_bind(int fd, const struct endpoint *endpoint);

/* Removes a Unix socket's file, unless something listens there. */
void broker_sweep(const struct endpoint *endpoint);
