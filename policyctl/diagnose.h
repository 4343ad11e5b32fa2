/* `policyctl diagnose`. The facts are gathered once, and each check turns them into a finding.
 * Nothing here takes the home's lock, writes a file, resolves a name or sends a packet. */
#pragma once

#include "common/settings.h"
#include "policyctl/command.h"

struct facts {
    char *home;
    int64_t now;

    json_t *status;      /* the daemon's, or NULL */
    struct error daemon; /* why not; ERROR_NOT_FOUND if none runs */

    const struct settings *settings; /* the daemon's, else the file's; NULL if they do not load */
    struct error settings_failure;

    struct ca *ca; /* from the home's file, or NULL */
    struct error ca_failure;

    bool store_damaged; /* it is read only when no daemon holds it */
    struct error store_failure;
    struct endpoint_list sandbox_listeners;
};

/* Fails only if the home cannot be named. Release the facts either way. */
MUST_CHECK bool facts_gather(struct facts *facts, const char *given_home, struct error *err);
void facts_release(struct facts *facts);

/* False also for a daemon that does not answer. */
static inline bool facts_lack_daemon(const struct facts *facts)
{
    return !facts->status && facts->daemon.code == ERROR_NOT_FOUND;
}

/* From best to worst. */
enum grade {
    GRADE_NOT_APPLICABLE,
    GRADE_OK,
    GRADE_WARNING,
    GRADE_FAILED,
};

struct finding {
    enum grade grade;
    struct buf found, mend;
};

/* A finding keeps all that was said at its worst grade. `mend` may be NULL. */
void finding_add(struct finding *finding, enum grade grade, const char *mend, const char *format,
                 ...) PRINTF_LIKE(4);

/* Takes the mend from the message's last clause, or is given `fallback` if it has only one. */
void finding_add_error(struct finding *finding, enum grade grade, const char *fallback,
                       const struct error *err);

typedef void diagnose_fn(const struct facts *facts, struct finding *finding);

/* In diagnose_home.c. */
diagnose_fn diagnose_daemon, diagnose_home, diagnose_settings, diagnose_store, diagnose_ca,
    diagnose_clock, diagnose_audit_disk, diagnose_audit_writer;

/* In diagnose_org.c. It needs the settings. */
diagnose_fn diagnose_organisation;

/* In diagnose_network.c. All but the last need the settings. */
diagnose_fn diagnose_listeners, diagnose_resolver, diagnose_parent, diagnose_firewall,
    diagnose_namespaces;

/* The command's two steps. */
MUST_CHECK json_t *diagnose_answer(struct invocation *call, struct error *err);
void diagnose_render(const struct invocation *call, const json_t *answer);
