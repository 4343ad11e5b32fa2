/* What daemons of different releases say to each other. docs/upgrades.md has the conversation.
 *
 * A message is four bytes of length, the highest first, and then a JSON object with a "type".
 * Descriptors travel with the length. A reader passes over members that it does not know, so only
 * a new type or a changed meaning needs a new version. */
#pragma once

#include "common/clock.h"
#include "common/descriptors.h"
#include "common/json.h"

#define TAKEOVER_OPERATION "takeover"
#define TAKEOVER_VERSION 1

/* For a daemon's next step, where the other can safely give up on it. */
#define WIRE_PATIENCE (60 * SECOND)
#define WIRE_FOREVER (-1)

/* A draining daemon has this long to load a change, and then this long to close its connections. */
#define FOLLOW_PATIENCE (5 * SECOND)
#define END_PATIENCE (3 * SECOND)

struct message {
    json_t *body;
    struct descriptors passed;
};

#define AUTO_MESSAGE __attribute__((cleanup(message_free)))

/* Closes the descriptors that nobody has taken. */
void message_free(struct message *message);
bool message_is(const struct message *message, const char *type);

/* Takes the one descriptor that should have come with it, or is -1. */
MUST_CHECK int message_take_descriptor(struct message *message, struct error *err);

/* Makes a channel block, but no send for ever. */
MUST_CHECK bool wire_prepare(int channel, struct error *err);

/* Takes over `members`. It and `passed` may be NULL. */
MUST_CHECK bool wire_send(int channel, const char *type, json_t *members,
                          const struct descriptors *passed, struct error *err);
MUST_CHECK bool wire_pass(int channel, const char *type, json_t *members, int fd,
                          struct error *err);

/* Tells the other side why, if it still listens. */
void wire_refuse(int channel, const struct error *reason);

/* Frees what `message` held. A refusal is an error with its reason. */
MUST_CHECK bool wire_receive(int channel, int64_t patience, struct message *message,
                             struct error *err);

/* For a message that is only its type. */
MUST_CHECK bool wire_expect(int channel, const char *type, int64_t patience, struct error *err);

/* Whether one of poll's `events`, or a hang-up, comes in time. */
bool wire_wait(int channel, short events, int64_t patience);
