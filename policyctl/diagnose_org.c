/* The check of the organisation's policy, as the daemon holds it. */
#include "policyctl/answer.h"
#include "policyctl/diagnose.h"

#define MEND "mend the source or the org.* settings, then run: policyctl refresh"

static void grade_sync(const json_t *governance, struct finding *finding)
{
    const char *state = answer_text(governance, "state"), *error = answer_text(governance, "error");
    if (strcmp(state, "synced") == 0) {
        finding_add(finding, GRADE_OK, NULL, "synced at serial %lld",
                    answer_number(governance, "serial"));
        return;
    }
    enum grade grade = strcmp(state, "failing") == 0 ? GRADE_WARNING : GRADE_FAILED;
    if (strcmp(state, "pending") == 0)
        finding_add(finding, grade, MEND, "pending: no document yet, so everything is denied");
    else
        finding_add(finding, grade, MEND, "%s: serial %lld was last confirmed at %.19sZ, %s", state,
                    answer_number(governance, "serial"), answer_text(governance, "confirmed_at"),
                    grade == GRADE_FAILED ? "so everything is denied" : "and is still in force");
    if (*error)
        finding_add(finding, grade, NULL, "the last sync failed: %s", error);
}

void diagnose_organisation(const struct facts *facts, struct finding *finding)
{
    const json_t *governance = json_object_get(facts->status, "governance");
    if (answer_is(governance, "active"))
        grade_sync(governance, finding);
    else if (facts->settings->org_source && !facts->status)
        finding_add(finding, GRADE_WARNING, "start proxyd, or sync once with: policyctl refresh",
                    "no daemon answers, so the policy may not be current");
    else
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "org.source is not set");
}
