/* A secret's value as it is now. A stored value never changes. One that comes from a command, a
 * vault or a token endpoint is fetched when it falls due, by whoever takes the turn, while other
 * requests wait. Keyrings and requests share a supply, and any thread may call.
 * Times are monotonic. */
#pragma once

#include "common/arena.h"
#include "common/list.h"

enum source_kind {
    SOURCE_VALUE,
    SOURCE_COMMAND,
    SOURCE_REFERENCE,
    SOURCE_OAUTH,
};

struct source {
    enum source_kind kind;
    const char *name;  /* the secret's */
    struct slice text; /* the value, command or reference; empty for OAuth */
    int64_t refresh;   /* how long a command's or a reference's output is kept */
};

struct supply;

/* Copies `source`, and gives one reference. */
struct supply *supply_new(const struct source *source);
struct supply *supply_ref(struct supply *supply);

/* The last reference wipes it. Takes NULL. */
void supply_unref(struct supply *supply);

/* `text` has a terminator. */
const struct source *supply_source(const struct supply *supply);

enum supply_state {
    SUPPLY_READY,
    SUPPLY_DUE,    /* it must be fetched first */
    SUPPLY_FAILED, /* the fetch that the request waited for failed */
    SUPPLY_EMPTY,  /* nobody has logged in */
    SUPPLY_NO_MEMORY,
};

/* Copies in a request's arena. All that are not empty must be kept from the guest, in any state. */
struct supply_view {
    struct slice value;
    struct slice previous; /* the value before this one, which an origin may still echo */
    struct slice renewer;  /* the refresh token */
    const char *failure;   /* with SUPPLY_FAILED */
};

/* For a request that began at `since`. A fetch that ended after that is the request's answer, so a
 * request waits for one fetch at most. */
MUST_CHECK enum supply_state supply_read(struct supply *supply, int64_t since, int64_t now,
                                         struct arena *arena, struct supply_view *view);

struct supply_content {
    struct slice value;   /* empty to forget it */
    struct slice renewer; /* without one, an OAuth token never falls due */
    struct slice details; /* whatever else the next fetch needs */
    int64_t due_at;       /* when to fetch again */
    int64_t usable_until; /* it serves until then if that fetch fails */
};

/* Replaces the content with a copy. False, with nothing changed, when memory has run out. */
MUST_CHECK bool supply_put(struct supply *supply, const struct supply_content *content);

/* A copy of the content, in the arena. */
MUST_CHECK bool supply_get(struct supply *supply, struct arena *arena,
                           struct supply_content *content);

/* True if the caller now has the turn, and must end it. */
MUST_CHECK bool supply_take_turn(struct supply *supply);

/* The same, unless another fetch has ended since supply_read gave SUPPLY_DUE. */
MUST_CHECK bool supply_take_turn_if_due(struct supply *supply, int64_t since, int64_t now);

/* Each wakes the waiters. The first follows a fetch: `failure` is NULL if it succeeded, and holds
 * no secret. The second is for a turn that was no fetch, so those who need one will try again. */
void supply_end_turn(struct supply *supply, const char *failure, int64_t now);
void supply_yield_turn(struct supply *supply);

/* When the last fetch failed, or 0 if it did not. */
int64_t supply_failed_at(struct supply *supply);

struct supply_waiter {
    struct link link;
    /* Called once, on any thread and under the supply's lock, so it may only send a signal. */
    void (*wake)(struct supply_waiter *waiter);
};

/* Wakes the waiter when the turn ends, or at once if nobody has it. */
void supply_await(struct supply *supply, struct supply_waiter *waiter);

/* After this `wake` is not called. */
void supply_cancel(struct supply *supply, struct supply_waiter *waiter);
