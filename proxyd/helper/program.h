/* Running one program for its output. This takes over the calling process, an attendant. */
#pragma once

#include "proxyd/helper/protocol.h"

/* When it returns, the program's process group and its folder are gone. */
void program_run(const struct helper_request *request, struct slice body, int asker,
                 struct helper_reply *reply);
