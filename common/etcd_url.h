/* etcd://HOST:PORT[,HOST:PORT]…/KEY, and etcds:// for TLS. The key is all that follows the first
 * slash, as it stands. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

enum {
    ETCD_MOST_MEMBERS = 16,
};

/* It borrows the text. */
struct etcd_url {
    bool tls;
    struct slice members[ETCD_MOST_MEMBERS]; /* each HOST:PORT */
    size_t member_count;
    struct slice key;
};

/* The scheme must be in lower case. No message quotes the text. */
MUST_CHECK bool etcd_url_parse(struct slice text, struct etcd_url *url, struct error *err);
