/* Recorded decisions, as `diff` and `learn` are given them, and what a policy says of them now. */
#pragma once

#include "proxyd/control/call.h"
#include "proxyd/control/judge.h"

enum outcome {
    OUTCOME_DENIED,
    OUTCOME_OBSERVED, /* let through by observe mode */
    OUTCOME_ALLOWED,
};

/* All the records that asked one question and got one answer. It borrows from the request. */
struct recorded {
    const char *type;    /* "network", "http" or "dns" */
    const char *sandbox; /* NULL if it no longer exists */
    const char *target, *method, *path, *deny_kind, *rule, *last_seen;
    enum outcome outcome;
    int64_t count;
    int64_t tunnels; /* how many of these connections passed with no request read */
    bool mixed;      /* folded with denials of other things */
    bool inexact;    /* the record lacks a part of the method or path */
    bool overridden; /* denied for a method in an override field */

    bool is_lookup;
    bool is_well_formed; /* else there is no destination */
    struct destination destination;
    bool has_address;
    struct address address;
    struct http_question request;
};

MUST_CHECK bool recorded_read(const json_t *object, struct recorded *recorded, struct error *err);

bool recorded_is_kind(const struct recorded *recorded, enum deny_kind kind);

/* These two give NULL where the record has none. */
const struct http_question *recorded_request(const struct recorded *recorded);
const struct address *recorded_address(const struct recorded *recorded);

struct question recorded_question(const struct recorded *recorded, int64_t now);

/* It must be well formed. */
struct verdict recorded_replay(const struct recorded *recorded, const struct generation *generation,
                               int64_t now);

/* A new object with its `type`, `target`, and any `sandbox`, `method` and `path`. */
json_t *recorded_describe(const struct recorded *recorded);

/* Takes over `row` and files it in the object `groups`, where equal rows become one with a `count`
 * and a `last_seen`. */
void recorded_group(json_t *groups, json_t *row, int64_t count, const char *last_seen);

/* Adds to the `count` of `row`, and moves its `last_seen` on. */
void recorded_tally(json_t *row, int64_t count, const char *last_seen);

/* A new array of an object's values. */
json_t *recorded_rows(json_t *groups);

enum outcome outcome_of(const struct verdict *verdict);
const char *outcome_name(enum outcome outcome);
