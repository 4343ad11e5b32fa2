/* Requests to a token endpoint: a guest's, and the refresh that the proxy makes by itself. */
#pragma once

#include "common/fields.h"
#include "credstore/oauth.h"
#include "credstore/oauth_body.h"

enum oauth_aim {
    OAUTH_ELSEWHERE,
    OAUTH_PERHAPS, /* some server would take it for the token endpoint */
    OAUTH_SURELY,  /* every server would */
};

/* Where the kit names no path, every path of the host is the endpoint. */
enum oauth_aim oauth_aim_of(const struct oauth *oauth, const struct destination *destination,
                            struct slice target);

/* Its texts live in the caller's arena. */
struct oauth_request {
    struct destination destination;
    bool tls, http2;
    struct slice method, authority, target;
    struct fields fields;

    /* The caller releases `members`, which is NULL if the body is neither a form nor JSON. */
    json_t *members;
    enum oauth_encoding encoding;
    bool refreshes; /* its refresh_token is the sentinel */
};

/* Fills the last three from a guest's body. Returns why the request is refused, or NULL. */
MUST_CHECK const char *oauth_request_read(struct oauth_request *request, const struct oauth *oauth,
                                          struct slice body);

/* Each of these is false when memory has run out. */

/* For one that `refreshes`: writes its body, with the real token, into an empty buffer. */
MUST_CHECK bool oauth_request_renew(struct oauth_request *request, struct slice token,
                                    struct arena *arena, struct buf *body);

/* Appends what a later refresh needs: the endpoint, the encoding, and who the client is. */
MUST_CHECK bool oauth_request_remember(const struct oauth_request *request, struct buf *client);

/* Makes that refresh in a zeroed request. */
MUST_CHECK bool oauth_request_recall(struct oauth_request *request, struct slice client,
                                     struct arena *arena);
