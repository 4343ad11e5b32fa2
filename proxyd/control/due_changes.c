/* The changes that nobody asks for, since their time brings them. control.h declares them. */
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "mitm-ca/succession.h"
#include "proxyd/control/expiry.h"
#include "proxyd/control/operations.h"

void control_switch_ca(struct control *control)
{
    static const struct operation operation = {"ca.switch", op_ca_switch, OPERATION_CHANGES};
    struct generation *current = control_current(control);
    bool due = current && ca_next(current->ca) && clock_wall() >= ca_switch_time(current->ca);
    generation_unref(current);
    if (!due)
        return;
    struct error err;
    json_auto_t *answer = control_run_with(control, &operation, NULL, getuid(), &err);
    if (!answer && !control->yielded)
        log_error("the new CA is due, but the old one still signs: %s", err.message);
}

static int64_t next_expiry(struct control *control)
{
    struct generation *current = control_current(control);
    int64_t next = current ? expiry_next(current) : 0;
    generation_unref(current);
    return next;
}

int64_t control_expire_rules(struct control *control)
{
    static const struct operation expire = {"rules.expire", op_rules_expire, OPERATION_CHANGES};
    static const struct operation lapse = {"rules.lapse", op_rules_lapse, OPERATION_CHANGES};
    int64_t next = next_expiry(control);
    if (!next || clock_wall() < next)
        return next;
    struct error err;
    json_auto_t *removal = control_run_with(control, &expire, NULL, getuid(), &err);
    if (removal)
        return next_expiry(control);
    if (control->yielded)
        return 0; /* the home's owner removes it, and announces that */
    log_error("an expired rule could not be removed from the store: %s", err.message);
    json_auto_t *lapsed = control_run_with(control, &lapse, NULL, getuid(), &err);
    if (!lapsed)
        log_error("an expired rule may still be in force: %s", err.message);
    return clock_wall() + SECOND;
}
