/* Giving kits to a sandbox and taking them away, inside a change. The rule store always holds the
 * rules of each kit for its sandbox's phase, under the policy "kit:NAME". */
#pragma once

#include "proxyd/control/call.h"

enum kit_consent {
    KIT_UNAPPROVED, /* a kit that widens is ERROR_CONFLICT */
    KIT_FOR_A_RUN,  /* so is only one that has exposures */
    KIT_APPROVED,
    KIT_DRY_RUN, /* nothing is stored */
};

/* Adds or replaces the kit that `offer` holds: `name`, `descriptor`, and maybe `origin` and `args`.
 * Gives `name`, `kit`, `widenings`, `skipped`, `replaced` and `stored`, which is false if nothing
 * changed. */
MUST_CHECK json_t *kit_edit_add(struct call *call, const struct sandbox *sandbox,
                                const json_t *offer, enum kit_consent consent, struct error *err);

/* The same for a new sandbox's list of offers, which may be NULL. Gives a list of summaries. */
MUST_CHECK json_t *kit_edit_add_all(struct call *call, const struct sandbox *sandbox,
                                    const json_t *offers, enum kit_consent consent,
                                    struct error *err);

/* Makes a sandbox's kits equal to `offers`, which may be NULL. Gives a summary of each that was
 * stored or, with `removed`, taken away. Unless approved, a widening is ERROR_CONFLICT, and the
 * call's `particulars` then list the grants. */
MUST_CHECK json_t *kit_edit_replace_all(struct call *call, const struct sandbox *sandbox,
                                        const json_t *offers, bool approved, struct error *err);

/* The offer's exposures, as kit_credentials_exposures gives them. It needs no change. */
MUST_CHECK json_t *kit_edit_exposures(const struct call *call, const json_t *offer,
                                      struct error *err);

/* What a record says of an addition. It has no args, whose values may be private. */
MUST_CHECK json_t *kit_edit_summary(const json_t *addition);

/* Gives the kit that was removed. */
MUST_CHECK json_t *kit_edit_remove(struct call *call, const struct sandbox *sandbox,
                                   const char *name, struct error *err);

/* For a sandbox that is being removed, whose rules go with it. */
MUST_CHECK bool kit_edit_remove_all(struct call *call, const char *sandbox, struct error *err);

/* Swaps in the rules and credentials of the phase that `sandbox` has. */
MUST_CHECK bool kit_edit_follow_phase(struct call *call, const struct sandbox *sandbox,
                                      struct error *err);
