/* What a kit's credential blocks may ask for, and what they need from the operator. */
#pragma once

#include "proxyd/control/call.h"

/* Refuses a field, a variable or a domain that no secret may have. */
MUST_CHECK bool kit_credentials_check(const json_t *kit, struct error *err);

/* Refuses a required credential that no stored secret serves. Gives a list of the services whose
 * optional ones are skipped. A login can meet either need later. */
MUST_CHECK json_t *kit_credentials_skipped(sqlite3 *db, const char *sandbox, const json_t *kit,
                                           struct error *err);

/* A list with a sentence for each domain that would get a secret, stored now or later, and that is
 * neither among its service's own hosts nor bound to it. */
MUST_CHECK json_t *kit_credentials_exposures(sqlite3 *db, const json_t *kit, struct error *err);
