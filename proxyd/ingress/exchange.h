/* One inspected request, from its head to the end of its response, whatever protocols carry it.
 *
 *     exchange_decide.c  judge -> pool or resolve -> inject -> record -> dial
 *     exchange_secrets.c the injecting, and the wait for a secret's value
 *     exchange_occupy.c  its share of the sandbox's connections
 *     exchange.c         then pass the events each way, and end it
 *     exchange_scrub.c   keep secrets out of the response
 */
#pragma once

#include "proxyd/ingress/request.h"

/* Takes the request's arena and joins its stream. `tls` is how it will travel to the origin. */
void exchange_start(struct request *request, const struct destination *destination, bool tls);

/* Judges each open exchange under the generation now in force. */
void exchanges_review(struct ingress *ingress, bool secrets_changed);

/* Adds the memory that each open exchange holds to its client's `weight`. */
void exchanges_weigh(struct ingress *ingress);
