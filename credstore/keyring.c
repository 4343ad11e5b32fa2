#include "credstore/keyring.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/arena.h"
#include "common/table.h"
#include "credstore/credential.h"
#include "credstore/row.h"

struct scope {
    struct table_entry entry;
    struct credential *credentials; /* a sandbox's list ends with the global one */
};

struct keyring {
    atomic_size_t references;
    struct arena arena; /* holds the scopes, the credentials and their texts, and wipes them */
    struct scope global;
    struct table sandboxes;
    size_t count;
};

/* The copy has a terminator. */
static struct slice keep(struct keyring *keyring, struct slice text)
{
    char *copy = xcheck(arena_alloc(&keyring->arena, text.len + 1));
    if (text.len)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return (struct slice){copy, text.len};
}

static struct scope *find_scope(const struct keyring *keyring, const char *sandbox)
{
    struct table_entry *entry = table_find(&keyring->sandboxes, slice_of(sandbox));
    return entry ? CONTAINER_OF(entry, struct scope, entry) : NULL;
}

static struct scope *ensure_scope(struct keyring *keyring, const char *sandbox)
{
    if (!sandbox)
        return &keyring->global;
    struct scope *scope = find_scope(keyring, sandbox);
    if (scope)
        return scope;
    scope = xcheck(arena_alloc(&keyring->arena, sizeof *scope));
    *scope = (struct scope){.credentials = keyring->global.credentials};
    bool added = table_add(&keyring->sandboxes, &scope->entry, keep(keyring, slice_of(sandbox)));
    return xcheck(added ? scope : NULL);
}

static bool add_credential(struct keyring *keyring, const struct secret_terms *terms,
                           struct slice value, struct error *err)
{
    struct scope *scope = ensure_scope(keyring, terms->sandbox);
    struct credential *credential = xcheck(arena_alloc(&keyring->arena, sizeof *credential));
    *credential = (struct credential){
        .name = keep(keyring, slice_of(secret_name(terms))),
        .placeholder = keep(keyring, slice_of(terms->placeholder)),
        .supply = supply_new(&(struct source){SOURCE_VALUE, secret_name(terms), value}),
        .header = keep(keyring, slice_of(terms->header)),
        .format = keep(keyring, slice_of(terms->format)),
        .next = scope->credentials,
    };
    scope->credentials = credential;
    keyring->count++;
    return binding_parse(terms->hosts, &credential->binding, err) ||
           FAIL_PREFIX(err, "the stored secret %s", secret_name(terms));
}

static bool load_row(const struct secret_row *row, struct slice payload, void *keyring,
                     struct error *err)
{
    return row->terms.kind != SECRET_CUSTOM || add_credential(keyring, &row->terms, payload, err);
}

struct keyring *keyring_load(sqlite3 *db, const char *home, struct error *err)
{
    struct keyring *keyring = xcalloc(1, sizeof *keyring);
    atomic_init(&keyring->references, 1);
    if (secret_rows_walk(db, home, load_row, keyring, err))
        return keyring;
    keyring_unref(keyring);
    return NULL;
}

struct keyring *keyring_ref(struct keyring *keyring)
{
    atomic_fetch_add(&keyring->references, 1);
    return keyring;
}

static void free_bindings(struct scope *scope, const struct credential *end)
{
    for (struct credential *each = scope->credentials; each != end; each = each->next) {
        binding_free(&each->binding);
        supply_unref(each->supply);
    }
}

void keyring_unref(struct keyring *keyring)
{
    if (!keyring || atomic_fetch_sub(&keyring->references, 1) != 1)
        return;
    free_bindings(&keyring->global, NULL);
    TABLE_EACH (entry, &keyring->sandboxes)
        free_bindings(CONTAINER_OF(entry, struct scope, entry), keyring->global.credentials);
    table_free(&keyring->sandboxes);
    arena_release(&keyring->arena);
    free(keyring);
}

size_t keyring_count(const struct keyring *keyring)
{
    return keyring->count;
}

const struct credential *keyring_credentials(const struct keyring *keyring, const char *sandbox)
{
    const struct scope *own =
        sandbox && keyring->sandboxes.count ? find_scope(keyring, sandbox) : NULL;
    return own ? own->credentials : keyring->global.credentials;
}
