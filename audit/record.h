/* Audit records, formatted straight into a batch that belongs to one thread. */
#pragma once

#include "audit/management.h"
#include "authorizer/geo.h"
#include "authorizer/verdict.h"
#include "common/address.h"
#include "common/buf.h"
#include "credstore/inject.h"

/* Zero it and set `writer`. */
struct audit_batch {
    struct audit_writer *writer;
    struct buf lines;
    size_t count;
};

/* Writes the batch with one system call and empties it. On false none of its records may be relied
 * on, so nothing that they allow may be sent. */
MUST_CHECK bool audit_batch_flush(struct audit_batch *batch);
void audit_batch_free(struct audit_batch *batch);

/* Whose traffic a record is about, and where it was going. */
struct audit_subject {
    int64_t time;
    const char *sandbox, *sandbox_uid; /* NULL for a client that is no sandbox */
    const struct address *source;      /* NULL on a Unix socket */
    const char *connection_id;
    const char *proxy_type;
    uint64_t policy_revision;
    struct slice resource;         /* "host:port", or the guest's own bytes if they are malformed */
    const struct address *address; /* the destination's, or NULL while it is unknown */
    const struct geo *geo;         /* tells the address's country and AS number; may be NULL */
    const char *approval_id;       /* of the pending approval that a refusal leaves, or NULL */
};

struct audit_request {
    struct slice method;
    struct slice host;
    uint16_t port;
    struct slice target;               /* as sent; the record keeps only its path */
    const struct injection *injection; /* NULL, or one without a name, if it met no secret */
};

/* `network_egress`, for TCP. */
void audit_record_connection(struct audit_batch *batch, const struct audit_subject *subject,
                             const struct verdict *verdict);

/* `dns_query`. `name` is the whole name that was asked for. */
void audit_record_dns_query(struct audit_batch *batch, const struct audit_subject *subject,
                            const struct verdict *verdict, struct slice name, const char *type);

/* How a request went. */
struct audit_result {
    unsigned status;                     /* what the guest was given, or 0 */
    uint64_t bytes_sent, bytes_received; /* of the bodies, by the guest */
    int64_t duration;
    const char *error, *cause; /* NULL if it did not fail */
    uint64_t scrubbed;         /* occurrences of secrets that were masked in the response */
};

/* `http_request_execution`. */
void audit_record_result(struct audit_batch *batch, const struct audit_subject *subject,
                         const struct audit_request *request, const struct audit_result *result);

/* What a connection has carried since its last such record. */
struct audit_traffic {
    uint64_t bytes_sent, bytes_received; /* by the guest */
    uint64_t requests;
    int64_t duration; /* since it was allowed */
    const char *end;
    const char *error, *cause; /* NULL unless it could not be made */
};

/* `network_egress_execution`. `verdict` is the one that allowed the connection. */
void audit_record_traffic(struct audit_batch *batch, const struct audit_subject *subject,
                          const struct verdict *verdict, const struct audit_traffic *traffic);

/* `http_request`. */
void audit_record_request(struct audit_batch *batch, const struct audit_subject *subject,
                          const struct verdict *verdict, const struct audit_request *request);
