/* Holds each sandbox to limits.sandbox_memory.
 *
 * Traffic that flows keeps no accounts. Only when a worker's buffers have grown by a step does it
 * weigh its clients, charge the heavy ones to their sandboxes, and reset those of a sandbox that is
 * over. While any is charged it weighs again each second, since other workers go by those sums. */
#pragma once

#include "proxyd/net/loop.h"

struct client;
struct ingress;

struct budget {
    ev_prepare turn_end;
    struct deadline again;
    int64_t lowest; /* the worker's block_balance, since the last weighing */
};

void budget_open(struct ingress *ingress);
void budget_close(struct ingress *ingress);

/* Before a client leaves its quota. */
void budget_release(struct client *client);
