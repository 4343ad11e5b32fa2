/* GET /v1/events: one client's stream of server-sent events. See docs/events.md. */
#pragma once

#include "proxyd/api/routes.h"

api_take_fn events_stream;
