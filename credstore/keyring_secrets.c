/* The secrets that a keyring holds, and which supplies it takes over from the one before. */
#include "common/alloc.h"
#include "credstore/keep.h"
#include "credstore/keyring_parts.h"
#include "credstore/row.h"

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* A login serves only the terms under which it was made, so they are part of its identity. */
static char *identity_of(const struct secret_terms *terms)
{
    bool login = terms->kind == SECRET_OAUTH;
    return xformat("%d\n%s\n%s\n%s\n%s", (int)terms->kind, or_empty(terms->sandbox),
                   terms->name ? terms->name : terms->placeholder,
                   login ? or_empty(terms->auth_endpoint) : "",
                   login ? or_empty(terms->hosts) : "");
}

static struct held *find_held(const struct keyring *keyring, const struct secret_terms *terms)
{
    AUTO_FREE char *identity = identity_of(terms);
    struct table_entry *entry = keyring ? table_find(&keyring->held, slice_of(identity)) : NULL;
    return entry ? CONTAINER_OF(entry, struct held, entry) : NULL;
}

const struct held *keyring_find(const struct keyring *keyring, enum secret_kind kind,
                                const char *sandbox, const char *service)
{
    return find_held(keyring,
                     &(struct secret_terms){.kind = kind, .sandbox = sandbox, .name = service});
}

static void keep_texts(struct keyring *keyring, struct secret_terms *terms)
{
    const char **texts[] = {&terms->sandbox,      &terms->name,   &terms->hosts,
                            &terms->placeholder,  &terms->env,    &terms->path,
                            &terms->header,       &terms->format, &terms->username,
                            &terms->auth_endpoint};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i])
            *texts[i] = keep_terminated(&keyring->arena, slice_of(*texts[i])).ptr;
    }
}

static struct held *hold(struct keyring *keyring, const struct secret_row *row)
{
    AUTO_FREE char *identity = identity_of(&row->terms);
    struct held *held = xcheck(arena_alloc(&keyring->arena, sizeof *held));
    *held =
        (struct held){.terms = row->terms, .sealed = keep_terminated(&keyring->arena, row->sealed)};
    keep_texts(keyring, &held->terms);
    held->name = slice_of(secret_name(&held->terms));
    struct slice key = keep_terminated(&keyring->arena, slice_of(identity));
    return xcheck(table_add(&keyring->held, &held->entry, key) ? held : NULL);
}

static struct supply *new_supply(const struct held *held, struct slice text)
{
    const struct secret_terms *terms = &held->terms;
    return supply_new(&(struct source){terms->source, held->name.ptr, text, terms->refresh});
}

/* A login's row changes with each refresh, and whoever writes it also fills the supply. */
static bool give_supply(const struct builder *builder, struct held *held, struct slice payload)
{
    const struct held *earlier = find_held(builder->previous, &held->terms);
    bool login = held->terms.kind == SECRET_OAUTH;
    if (earlier && (login || slice_equal(earlier->sealed, held->sealed))) {
        held->supply = supply_ref(earlier->supply);
        return true;
    }
    held->supply = new_supply(held, login ? (struct slice){0} : payload);
    return !login || oauth_fill_supply(held->supply, payload, builder->err);
}

static bool hold_row(const struct secret_row *row, struct slice payload, void *context,
                     struct error *err)
{
    (void)err; /* it is the builder's */
    const struct builder *builder = context;
    struct held *held = hold(builder->keyring, row);
    if (secret_is_binding(row->terms.kind))
        return true;
    struct scope *scope = keyring_scope(builder->keyring, row->terms.sandbox);
    held->next = scope->secrets;
    scope->secrets = held;
    builder->keyring->count++;
    return give_supply(builder, held, payload);
}

bool keyring_hold_rows(struct builder *builder, sqlite3 *db, const char *home)
{
    return secret_rows_walk(db, home, hold_row, builder, builder->err);
}

/* A login may have been made since the keyring was built, so the supply is asked as well. */
static bool awaits_login(const struct held *held)
{
    struct arena arena = {0};
    struct supply_content content;
    bool awaits = !held->sealed.len && supply_get(held->supply, &arena, &content) &&
                  !content.value.len && !content.renewer.len;
    arena_release(&arena);
    return awaits;
}

const struct held *keyring_hold_login(struct builder *builder, const char *sandbox,
                                      const char *service, const struct oauth *oauth)
{
    const struct secret_terms terms = {
        .kind = SECRET_OAUTH,
        .sandbox = sandbox,
        .name = service,
        .hosts = oauth->hosts,
        .auth_endpoint = oauth->endpoint,
        .source = SOURCE_OAUTH,
    };
    struct held *held = find_held(builder->keyring, &terms);
    if (held)
        return held;
    held = hold(builder->keyring, &(struct secret_row){.terms = terms});
    const struct held *earlier = find_held(builder->previous, &terms);
    held->supply = earlier && awaits_login(earlier) ? supply_ref(earlier->supply)
                                                    : new_supply(held, (struct slice){0});
    return held;
}
