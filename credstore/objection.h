/* Why a secret may not go somewhere, for the files of this module. Each is NULL if it may. */
#pragma once

#include "credstore/credential.h"
#include "credstore/inject.h"

#define FIELD_TAKEN "another secret took the field"

const char *objection_to_request(const struct credential *credential,
                                 const struct inject_request *request);
const char *objection_to_field(const struct credential *credential, struct slice name);
