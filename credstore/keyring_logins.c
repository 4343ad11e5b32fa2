#include "credstore/keyring_logins.h"

#include "credstore/keyring_parts.h"

enum login_standing keyring_login_standing(const struct keyring *keyring,
                                           const struct supply *supply)
{
    TABLE_EACH (entry, &keyring->held) {
        const struct held *held = CONTAINER_OF(entry, struct held, entry);
        if (held->supply == supply)
            return held->sealed.len ? LOGIN_STORED : LOGIN_AWAITED;
    }
    return LOGIN_GONE;
}

bool keyring_login_is_in_force(const struct keyring *keyring, const char *sandbox,
                               const struct supply *supply)
{
    const struct credential *each = keyring_credentials(keyring, sandbox);
    while (each && each->supply != supply)
        each = each->next;
    return each != NULL;
}
