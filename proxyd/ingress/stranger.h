/* Clients that turn out to be no sandbox, whichever protocol they speak. */
#pragma once

#include "proxyd/ingress/client.h"

#define STRANGER_WRONG_TOKEN "the proxy password is not this sandbox's token"

/* Why a client was given IDENTITY_REFUSED, with the mend. */
const char *stranger_cause(const struct client *client);

/* `target` is what it asked for, if that is known. */
void stranger_record(struct client *client, struct slice target, const char *cause);
