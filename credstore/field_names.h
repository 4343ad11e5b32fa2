/* The request fields that never get a secret. */
#pragma once

#include "common/slice.h"

enum field_role {
    FIELD_ORDINARY,
    FIELD_ECHOED,     /* origins commonly store it or send it back */
    FIELD_STRUCTURAL, /* it frames or routes the request, or is meant for one hop */
    FIELD_METHOD,     /* it overrides the method */
};

enum field_role field_role_of(struct slice name);

/* Whether some server takes the two for one field, as CGI does with '_' and '-'. */
bool field_names_collide(struct slice a, struct slice b);
