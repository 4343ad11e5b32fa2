/* A keyring's life, and the order of each sandbox's list. */
#include "credstore/keyring.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "credstore/keep.h"
#include "credstore/keyring_parts.h"

static struct scope *find_scope(const struct keyring *keyring, const char *sandbox)
{
    struct table_entry *entry = table_find(&keyring->sandboxes, slice_of(sandbox));
    return entry ? CONTAINER_OF(entry, struct scope, entry) : NULL;
}

struct scope *keyring_scope(struct keyring *keyring, const char *sandbox)
{
    struct scope *scope = sandbox ? find_scope(keyring, sandbox) : &keyring->global;
    if (scope)
        return scope;
    scope = xcheck(arena_alloc(&keyring->arena, sizeof *scope));
    *scope = (struct scope){0};
    struct slice name = keep_terminated(&keyring->arena, slice_of(sandbox));
    return xcheck(table_add(&keyring->sandboxes, &scope->entry, name) ? scope : NULL);
}

bool keyring_declares(const json_t *declared, const char *service)
{
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const json_t *name = json_object_get(json_array_get(declared, i), "service");
        if (slice_equal(json_slice(name), slice_of(service)))
            return true;
    }
    return false;
}

static bool add_secrets(struct builder *builder, const struct scope *scope, enum secret_kind kind,
                        const json_t *declared)
{
    for (const struct held *each = scope->secrets; each; each = each->next) {
        bool replaced = kind == SECRET_SERVICE && keyring_declares(declared, each->name.ptr);
        if (each->terms.kind == kind && !replaced && !keyring_add_secret(builder, each))
            return false;
    }
    return true;
}

static bool add_blocks(struct builder *builder, const struct scope *scope, const json_t *declared,
                       bool (*add)(struct builder *, const char *, const json_t *))
{
    for (size_t i = 0; i < json_array_size(declared); i++) {
        if (!add(builder, scope->entry.key.ptr, json_array_get(declared, i)))
            return FAIL_PREFIX(builder->err, "a kit of sandbox '%s'", scope->entry.key.ptr);
    }
    return true;
}

/* A kit is the sandbox's own, so its credentials rank as such even if the secret is global. That
 * keeps a service's key ahead of its login. */
static bool list_own(struct builder *builder, struct scope *scope, const json_t *declared)
{
    builder->end = &scope->credentials;
    return add_secrets(builder, scope, SECRET_CUSTOM, declared) &&
           add_blocks(builder, scope, declared, keyring_add_kit_key) &&
           add_secrets(builder, scope, SECRET_SERVICE, declared) &&
           add_blocks(builder, scope, declared, keyring_add_kit_login) &&
           add_secrets(builder, scope, SECRET_REGISTRY, declared);
}

static bool is_hidden(const struct credential *global, const struct scope *scope,
                      const json_t *declared)
{
    for (const struct held *each = scope->secrets; each; each = each->next) {
        if (each->terms.kind == global->kind && slice_equal(each->name, global->name))
            return true;
    }
    return global->kind == SECRET_SERVICE && keyring_declares(declared, global->name.ptr);
}

/* Those before the last hidden one are copied, and the rest of the list is shared. */
static void list_global(struct builder *builder, const struct scope *scope, const json_t *declared)
{
    struct credential *rest = builder->keyring->global.credentials;
    for (const struct credential *each = rest; each; each = each->next) {
        if (!is_hidden(each, scope, declared))
            continue;
        for (; rest != each; rest = rest->next) {
            struct credential *copy = xcheck(arena_alloc(&builder->keyring->arena, sizeof *copy));
            *copy = *rest;
            *builder->end = copy;
            builder->end = &copy->next;
        }
        rest = each->next;
    }
    *builder->end = rest;
}

static bool list_all(struct builder *builder, const json_t *declarations)
{
    struct keyring *keyring = builder->keyring;
    const char *sandbox;
    json_t *declared;
    json_object_foreach ((json_t *)declarations, sandbox, declared)
        keyring_scope(keyring, sandbox);
    if (!list_own(builder, &keyring->global, NULL))
        return false;
    TABLE_EACH (entry, &keyring->sandboxes) {
        struct scope *scope = CONTAINER_OF(entry, struct scope, entry);
        declared = json_object_get(declarations, entry->key.ptr);
        if (!list_own(builder, scope, declared))
            return false;
        list_global(builder, scope, declared);
    }
    return true;
}

struct keyring *keyring_build(sqlite3 *db, const char *home, const json_t *declarations,
                              const struct keyring *previous, struct error *err)
{
    struct keyring *keyring = xcalloc(1, sizeof *keyring);
    struct builder builder = {.keyring = keyring, .previous = previous, .err = err};
    atomic_init(&keyring->references, 1);
    if (keyring_hold_rows(&builder, db, home) && list_all(&builder, declarations))
        return keyring;
    keyring_unref(keyring);
    return NULL;
}

struct keyring *keyring_ref(struct keyring *keyring)
{
    atomic_fetch_add(&keyring->references, 1);
    return keyring;
}

void keyring_unref(struct keyring *keyring)
{
    if (!keyring || atomic_fetch_sub(&keyring->references, 1) != 1)
        return;
    for (struct original *each = keyring->originals; each; each = each->next) {
        binding_free(&each->credential.binding);
        oauth_free(&each->oauth);
    }
    TABLE_EACH (entry, &keyring->held)
        supply_unref(CONTAINER_OF(entry, struct held, entry)->supply);
    table_free(&keyring->held);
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
