/* A program inherits the daemon's proxy variables, since a vault may lie behind a company's proxy.
 * One that leads back to the daemon is withheld: the program would be judged as a guest, and could
 * wait for the very secret that it is fetching. */
#pragma once

#include "proxyd/control/generation.h"

/* A bit for each variable that names one of this generation's proxy listeners. */
uint32_t proxy_variables_leading_here(const struct generation *generation);

void proxy_variables_unset(uint32_t bits);
