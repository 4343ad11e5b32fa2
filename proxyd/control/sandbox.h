/* The registered sandboxes, and how a client is recognised as one. Immutable. */
#pragma once

#include <stdatomic.h>

#include "common/address.h"
#include "common/random.h"

#define SANDBOX_NAME_SIZE 64
#define SANDBOX_DEFAULT "default"
#define SANDBOX_TOKEN_HASH_SIZE 32

struct sandbox {
    atomic_size_t references; /* directories share the sandboxes that they have in common */
    char name[SANDBOX_NAME_SIZE];
    char uid[UUID_SIZE];
    bool has_listener;
    struct endpoint listener;
    struct cidr_list sources;
    bool has_token;
    uint8_t token_hash[SANDBOX_TOKEN_HASH_SIZE];
    bool installing;                 /* its phase; otherwise runtime */
    bool observe;                    /* its mode is audit; otherwise enforce */
    char profile[SANDBOX_NAME_SIZE]; /* of the organisation policy, or empty */
    char *labels;                    /* a JSON object, as text */
    int64_t created_at;
    bool temporary; /* made for one lease, and removed when that ends */
};

/* Zeroed, with one reference. It owns `sources.items` and `labels`. */
struct sandbox *sandbox_new(void);
void sandbox_unref(struct sandbox *sandbox);

/* Tokens are long and random, so one round of SHA-256 is enough. */
MUST_CHECK bool sandbox_hash_token(struct slice token, uint8_t hash[SANDBOX_TOKEN_HASH_SIZE]);

/* Whether a client is known as either by the same listener, sources and token. */
bool sandbox_same_signs(const struct sandbox *a, const struct sandbox *b);

struct sandbox_directory;

/* Takes a reference to each. Their names, tokens and sources must be distinct. */
struct sandbox_directory *sandbox_directory_new(struct sandbox *const *sandboxes, size_t count);

/* A new directory with one more, or one less. */
struct sandbox_directory *sandbox_directory_with(const struct sandbox_directory *directory,
                                                 struct sandbox *added);
struct sandbox_directory *sandbox_directory_without(const struct sandbox_directory *directory,
                                                    const struct sandbox *removed);

struct sandbox_directory *sandbox_directory_ref(struct sandbox_directory *directory);
void sandbox_directory_unref(struct sandbox_directory *directory);

/* Whether any has a token, which turns anonymous clients away. */
bool sandbox_any_token(const struct sandbox_directory *directory);

/* By name, in constant time. NULL if there is none. */
const struct sandbox *sandbox_find(const struct sandbox_directory *directory, const char *name);

size_t sandbox_count(const struct sandbox_directory *directory);
const struct sandbox *sandbox_at(const struct sandbox_directory *directory, size_t index);

/* What is known of a client. */
struct arrival {
    const char *listener_owner;   /* the sandbox whose own listener it came by, or NULL */
    const struct address *source; /* NULL on a Unix socket, which counts as loopback */
    struct slice token;           /* the proxy password; empty if it gave none */
    bool passwordless;            /* as redirected TCP and DNS are */
};

enum identity {
    IDENTITY_REFUSED,
    IDENTITY_NEEDS_TOKEN, /* none was given, or a wrong one, and the right one would do */
    IDENTITY_KNOWN,
};

/* Sets `*sandbox` when it is known. With IDENTITY_NEEDS_TOKEN it is the sandbox that the listener
 * or the source points to, or NULL. `anonymous` is the setting listen.anonymous. Runs on the
 * workers for every connection, so its cost does not follow the number of sandboxes. */
MUST_CHECK enum identity sandbox_identify(const struct sandbox_directory *directory,
                                          const struct arrival *arrival, bool anonymous,
                                          const struct sandbox **sandbox);
