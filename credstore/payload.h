/* The part of a request that every kind of secret shares: where its value comes from. */
#pragma once

#include "credstore/request.h"
#include "credstore/value.h"

struct payload_members {
    const char *value, *command, *reference, *refresh, *mode;
};

/* For JSON_READ. */
/* clang-format off */
#define PAYLOAD_MEMBERS(members, terms)                                                            \
    {"value", JSON_KIND_STRING, &(members)->value},                                                \
    {"command", JSON_KIND_STRING, &(members)->command},                                            \
    {"ref", JSON_KIND_STRING, &(members)->reference},                                              \
    {"refresh", JSON_KIND_STRING, &(members)->refresh},                                            \
    {"mode", JSON_KIND_STRING, &(members)->mode},                                                  \
    {"no_scrub", JSON_KIND_BOOL, &(terms)->no_scrub},                                              \
    {"sandbox", JSON_KIND_STRING, &(terms)->sandbox}
/* clang-format on */

/* Sets the request's payload, source, refresh and mode from the members that `json` had. */
MUST_CHECK bool payload_read(const json_t *json, const struct payload_members *members,
                             struct secret_request *request, struct error *err);

/* For a text that is listed and recorded, so the value must not be in it. `text` may be NULL. */
MUST_CHECK bool payload_check_public(const struct secret_request *request, const char *flag,
                                     const char *text, struct error *err);

const char *payload_mode_name(enum secret_mode mode);
const char *payload_source_name(enum source_kind source);
