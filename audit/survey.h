/* What each audit file under a folder says of itself, for verify.c. */
#pragma once

#include "audit/seal.h"
#include "common/table.h"

struct surveyed {
    struct table_entry entry;
    char *path;
    const char *name; /* in the path */
    bool unfinished;  /* its name ends in .tmp */
    bool is_signed;   /* so `seal` can be believed */
    bool misnamed;    /* the seal is another file's */
    char *fault;      /* or NULL */
    struct seal seal;
    unsigned last_seen; /* in which round */
};

/* Zero it and set the first three. */
struct survey {
    const char *folder;
    const struct audit_key *keys;
    size_t key_count;
    struct table files; /* by path */
    size_t expected;    /* how many there were at first, to report progress by */
    unsigned round;
};

/* Brings it up to date with the folder. A finished file is read only once. */
MUST_CHECK bool audit_survey_update(struct survey *survey, struct error *err);
void audit_survey_free(struct survey *survey);
