/* The daemon's side of the chores: a broker that asks the helper process, and waits for it. */
#pragma once

#include "common/broker.h"
#include "proxyd/helper/helper.h"

struct broker brokerage_of(struct helper *helper);
