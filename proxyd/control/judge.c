#include "proxyd/control/judge.h"

#include "credstore/inject.h"
#include "proxyd/control/route.h"

/* Where a secret is bound, requests must be read for it to be injected. Observe mode injects
 * none, but replies must still be scrubbed and logins masked. */
static struct verdict with_bindings(struct verdict verdict, const struct generation *generation,
                                    const struct question *question)
{
    if (verdict.allowed && !verdict.inspect)
        verdict.inspect =
            inject_is_bound(generation->keyring, question->sandbox, question->destination);
    return verdict;
}

struct verdict judge_connection(const struct generation *generation,
                                const struct question *question)
{
    return with_bindings(authorize_connection(generation->snapshot, question), generation,
                         question);
}

struct verdict judge_address(const struct generation *generation, const struct question *question,
                             const struct address *address)
{
    if (address_equal(address, &route_unresolved) &&
        route_leaves_name(generation->settings, &question->destination->host))
        return authorize_connection(generation->snapshot, question);
    return authorize_address(generation->snapshot, question, address);
}

struct verdict judge_addresses(const struct generation *generation, const struct question *question,
                               struct address *addresses, size_t *count)
{
    struct verdict chosen = {0};
    size_t passed = 0;
    size_t culprit = 0;
    INVARIANT(*count > 0);
    for (size_t i = 0; i < *count; i++) {
        struct verdict verdict = judge_address(generation, question, &addresses[i]);
        bool more_telling = verdict.kind == DENY_EXPLICIT && chosen.kind != DENY_EXPLICIT;
        if (!passed && (verdict.allowed || i == 0 || more_telling)) {
            chosen = verdict;
            culprit = i;
        }
        if (verdict.allowed)
            addresses[passed++] = addresses[i];
    }
    if (!passed)
        addresses[0] = addresses[culprit];
    *count = passed;
    return with_bindings(chosen, generation, question);
}
