/* Puts a worker's decisions on record. Records gather for a turn and are then written with one
 * system call, ahead of any output. What a record allows waits until it has been written. */
#pragma once

#include "credstore/inject.h"
#include "proxyd/ingress/client.h"

void recorder_open(struct ingress *ingress, struct audit_writer *writer);

/* Whether records are known not to be written, and traffic must wait until they are. */
bool recorder_is_shut(const struct ingress *ingress);

/* The same, or the client's sandbox is held to audit.reserve. Ask before a name is resolved. */
bool recorder_refuses(struct client *client);

/* Counts such a refusal, records it if it can be, and gives its 503. `request` may be NULL. */
struct trouble record_refusal(struct client *client, const struct destination *destination,
                              const struct http_question *request);

/* Take a mark, add records to the worker's batch, and commit: they go on the sandbox's tab, and are
 * written at the end of the turn. */
static inline size_t recorder_mark(const struct ingress *ingress)
{
    return buf_len(&ingress->batch.lines);
}

void recorder_commit(struct ingress *ingress, struct tab *tab, size_t mark);

/* Counts a sandbox's decision for `policyctl log`, which shows the resource as `host`. */
void recorder_tally(struct ingress *ingress, const struct audit_subject *subject,
                    const struct verdict *verdict, const char *host);

/* A ruling on a client's destination, with no request and no address. */
struct ruling ruling_on(const struct client *client, const struct destination *destination,
                        struct verdict verdict);

/* A decision on a connection, or on a request if the ruling has one. `injection` may be NULL. */
void record_ruling(struct client *client, const struct ruling *ruling,
                   const struct injection *injection);

/* How the ruling's request went. Its verdict plays no part. */
void record_result(struct client *client, const struct ruling *ruling,
                   const struct audit_result *result);

/* What the ruling's connection has carried. */
void record_traffic(struct client *client, const struct ruling *ruling,
                    const struct audit_traffic *traffic);

/* A denial of the client's connection that no rule caused. */
void record_denial(struct client *client, enum deny_kind kind, const char *detail);

struct receipt {
    struct link link; /* link_remove cancels it */
    /* `trouble` is NULL if all that was recorded before the wait is in the file, or if
     * audit.on_failure lets it be lost. */
    void (*done)(struct receipt *receipt, const struct trouble *trouble);
};

void recorder_await(struct ingress *ingress, struct receipt *receipt);
