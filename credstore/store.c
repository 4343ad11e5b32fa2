#include "credstore/store.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/text.h"
#include "credstore/row.h"

#define WHERE_FILTER                                                                               \
    " WHERE (?1 IS NULL OR placeholder = ?1) AND (?2 IS NULL OR sandbox = ?2)"                     \
    " AND (NOT ?3 OR sandbox IS NULL)"
#define FILTER_ARGS(filter)                                                                        \
    DB_ARGS(db_text((filter)->placeholder), db_text((filter)->sandbox),                            \
            db_integer((filter)->global))

static void set_if_given(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_text(slice_of(text)));
}

static json_t *describe(const struct secret_terms *terms, int64_t updated_at)
{
    AUTO_FREE char *scope =
        terms->sandbox ? xformat("sandbox:%s", terms->sandbox) : xstrdup("global");
    json_t *hosts = xcheck(json_array());
    struct slice rest = slice_of(terms->hosts);
    for (struct slice host; slice_next(&rest, HOST_SEPARATOR, &host);)
        json_array_append_new(hosts, json_text(host));
    json_t *description = xcheck(json_object());
    set_if_given(description, "name", secret_name(terms));
    set_if_given(description, "type", "custom");
    set_if_given(description, "scope", scope);
    set_if_given(description, "placeholder", terms->placeholder);
    json_object_set_new(description, "hosts", hosts);
    set_if_given(description, "env", terms->env);
    set_if_given(description, "header", terms->header);
    set_if_given(description, "format", terms->format);
    json_object_set_new(description, "updated_at", json_timestamp(updated_at));
    return description;
}

static bool add_description(sqlite3_stmt *row, void *list, struct error *err)
{
    (void)err;
    struct secret_row secret = secret_row_read(row);
    json_array_append_new(list, describe(&secret.terms, secret.updated_at));
    return true;
}

static json_t *collect(sqlite3 *db, const char *sql, const struct db_value *args,
                       db_row_fn *add_row, json_t *collection, struct error *err)
{
    if (db_query(db, sql, args, add_row, xcheck(collection), err))
        return collection;
    json_decref(collection);
    return NULL;
}

json_t *secret_store_list(sqlite3 *db, const struct secret_filter *filter, struct error *err)
{
    return collect(db,
                   "SELECT " SECRET_COLUMNS " FROM secrets" WHERE_FILTER " ORDER BY sandbox, id",
                   FILTER_ARGS(filter), add_description, json_array(), err);
}

json_t *secret_store_remove(sqlite3 *db, const struct secret_filter *filter, struct error *err)
{
    json_t *removed = secret_store_list(db, filter, err);
    if (!removed)
        return NULL;
    if (filter->placeholder && json_array_size(removed) == 0)
        error_set(err, ERROR_NOT_FOUND,
                  "no secret%s has the placeholder '%s'; `policyctl secret ls` lists them",
                  filter->sandbox || filter->global ? " in that scope" : "",
                  SHOWN(slice_of(filter->placeholder)));
    else if (db_run(db, "DELETE FROM secrets" WHERE_FILTER, FILTER_ARGS(filter), err))
        return removed;
    json_decref(removed);
    return NULL;
}

static bool add_sentinel(sqlite3_stmt *row, void *sentinels, struct error *err)
{
    (void)err;
    json_object_set_new(sentinels, db_column_text(row, 0), json_text(db_column_bytes(row, 1)));
    return true;
}

json_t *secret_store_sentinels(sqlite3 *db, const char *sandbox, struct error *err)
{
    /* NULL sorts first, so the sandbox's own overwrite the global ones. */
    return collect(db,
                   "SELECT env, placeholder FROM secrets"
                   " WHERE env IS NOT NULL AND (sandbox IS NULL OR sandbox = ?1)"
                   " ORDER BY env, sandbox",
                   DB_ARGS(db_text(sandbox)), add_sentinel, json_object(), err);
}

/* The stored secret that a request replaces. */
struct predecessor {
    const struct secret_terms *asked;
    int64_t id; /* 0 if there is none */
    char *placeholder, *env;
};

static bool take_predecessor(sqlite3_stmt *row, void *context, struct error *err)
{
    struct predecessor *old = context;
    const struct secret_terms *asked = old->asked;
    const char *placeholder = db_column_text(row, 1);
    const char *env = db_column_text(row, 2);
    if (old->id ||
        (asked->placeholder && !placeholder_fits_template(placeholder, asked->placeholder)))
        return FAIL(err, ERROR_CONFLICT,
                    "%s already has the placeholder '%s', which guests may hold; leave out "
                    "--placeholder to keep it, or first run `policyctl secret rm --placeholder` "
                    "with it",
                    asked->env, SHOWN(slice_of(placeholder)));
    old->id = sqlite3_column_int64(row, 0);
    old->placeholder = xstrdup(placeholder);
    old->env = env ? xstrdup(env) : NULL;
    return true;
}

static bool find_predecessor(sqlite3 *db, struct predecessor *old, struct error *err)
{
    const struct secret_terms *asked = old->asked;
    return db_query(
        db,
        "SELECT id, placeholder, env FROM secrets"
        " WHERE sandbox IS ?1 AND (placeholder = ?2 OR env = ?3) ORDER BY env IS ?3",
        DB_ARGS(db_text(asked->sandbox), db_text(asked->placeholder), db_text(asked->env)),
        take_predecessor, old, err);
}

static bool refuse_overlap(sqlite3_stmt *row, void *placeholder, struct error *err)
{
    return FAIL(err, ERROR_CONFLICT,
                "the placeholders '%s' and '%s' could be mistaken for each other, since one holds "
                "the other; choose another, or add {rand}",
                (const char *)placeholder, SHOWN(db_column_bytes(row, 0)));
}

static bool check_no_overlap(sqlite3 *db, const struct secret_terms *terms, struct error *err)
{
    return db_query(db,
                    "SELECT placeholder FROM secrets"
                    " WHERE (?1 IS NULL OR sandbox IS NULL OR sandbox = ?1) AND placeholder <> ?2"
                    " AND (instr(placeholder, ?2) OR instr(?2, placeholder))",
                    DB_ARGS(db_text(terms->sandbox), db_text(terms->placeholder)), refuse_overlap,
                    (void *)terms->placeholder, err);
}

static json_t *save(sqlite3 *db, const char *home, const struct secret_request *request,
                    const struct predecessor *old, int64_t now, struct error *err)
{
    AUTO_BUF struct buf generated = {0};
    struct secret_terms terms = request->terms;
    if (!old->id)
        placeholder_generate(&generated, terms.placeholder);
    terms.placeholder = old->id ? old->placeholder : buf_string(&generated);
    terms.env = terms.env ? terms.env : old->env;
    if (!check_no_overlap(db, &terms, err) ||
        !secret_row_put(db, home, &terms, request->value, now, err))
        return NULL;
    json_t *description = describe(&terms, now);
    json_object_set_new(description, "replaced", json_boolean(old->id));
    return description;
}

json_t *secret_store_set(sqlite3 *db, const char *home, const json_t *request, int64_t now,
                         struct error *err)
{
    struct secret_request asked = {0};
    struct predecessor old = {.asked = &asked.terms};
    json_t *description = NULL;
    if (secret_request_read(request, &asked, err) && find_predecessor(db, &old, err))
        description = save(db, home, &asked, &old, now, err);
    free(old.placeholder);
    free(old.env);
    buf_free(&asked.hosts);
    return description;
}
