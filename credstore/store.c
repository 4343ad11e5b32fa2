#include "credstore/store.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/text.h"
#include "common/units.h"
#include "credstore/binding.h"
#include "credstore/payload.h"
#include "credstore/row.h"
#include "credstore/service.h"

#define WHERE_FILTER                                                                               \
    " WHERE (?1 IS NULL OR placeholder = ?1) AND (?2 IS NULL OR sandbox = ?2)"                     \
    " AND (NOT ?3 OR sandbox IS NULL) AND (?4 IS NULL OR name = ?4)"                               \
    " AND (?5 = 0 OR (1 << kind) & ?5)"
#define FILTER_ARGS(filter)                                                                        \
    DB_ARGS(db_text((filter)->placeholder), db_text((filter)->sandbox),                            \
            db_integer((filter)->global), db_text((filter)->name), db_integer((filter)->kinds))
#define WHERE_NAMED " WHERE kind = ? AND sandbox IS ? AND name = ?"
#define NAMED_ARGS(terms)                                                                          \
    DB_ARGS(db_integer((terms)->kind), db_text((terms)->sandbox), db_text((terms)->name))

static const char *const kind_names[] = {
    [SECRET_CUSTOM] = "custom",   [SECRET_SERVICE] = "service",
    [SECRET_OAUTH] = "oauth",     [SECRET_REGISTRY] = "registry",
    [SECRET_BINDING] = "binding", [SECRET_OAUTH_BINDING] = "oauth_binding",
};

static void set_if_given(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_text(slice_of(text)));
}

static void describe_service(json_t *description, const char *name)
{
    const struct service *service = service_find(name);
    set_if_given(description, "placeholder", service_sentinel(name));
    if (!service)
        return;
    set_if_given(description, "env", service->variables[0]);
    for (const struct service_field *field = service->fields; field->hosts; field++)
        binding_list(field->hosts, json_object_get(description, "hosts"));
}

static void describe_use(json_t *description, const struct secret_terms *terms)
{
    char refresh[UNITS_TEXT_SIZE];
    set_if_given(description, "source", payload_source_name(terms->source));
    if ((terms->source == SOURCE_COMMAND || terms->source == SOURCE_REFERENCE) &&
        terms->refresh >= 0)
        set_if_given(description, "refresh", duration_format(terms->refresh, refresh));
    if (terms->kind == SECRET_SERVICE || terms->format)
        set_if_given(description, "mode", payload_mode_name(terms->mode));
    else if (terms->kind == SECRET_CUSTOM)
        set_if_given(description, "mode", payload_mode_name(MODE_SENTINEL));
    if (terms->allow_cleartext)
        json_object_set_new(description, "allow_cleartext", json_true());
    if (terms->no_scrub)
        json_object_set_new(description, "no_scrub", json_true());
}

static json_t *describe(const struct secret_terms *terms, int64_t updated_at)
{
    AUTO_FREE char *scope =
        terms->sandbox ? xformat("sandbox:%s", terms->sandbox) : xstrdup("global");
    json_t *hosts = xcheck(json_array());
    binding_list(terms->hosts, hosts);
    json_t *description = xcheck(json_object());
    set_if_given(description, "name", secret_name(terms));
    set_if_given(description, "type",
                 (size_t)terms->kind < COUNT_OF(kind_names) ? kind_names[terms->kind] : "unknown");
    set_if_given(description, "scope", scope);
    set_if_given(description, "placeholder", terms->placeholder);
    json_object_set_new(description, "hosts", hosts);
    set_if_given(description, "env", terms->env);
    set_if_given(description, "header", terms->header);
    set_if_given(description, "format", terms->format);
    set_if_given(description, "path", terms->path);
    set_if_given(description, "username", terms->username);
    set_if_given(description, "auth_endpoint", terms->auth_endpoint);
    if (terms->kind == SECRET_SERVICE)
        describe_service(description, secret_name(terms));
    if (!secret_is_binding(terms->kind))
        describe_use(description, terms);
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

/* The stored secret that a request replaces. */
struct predecessor {
    const struct secret_terms *asked;
    char *placeholder, *env; /* the first is NULL if there is none */
};

static bool take_predecessor(sqlite3_stmt *row, void *context, struct error *err)
{
    struct predecessor *old = context;
    const struct secret_terms *asked = old->asked;
    const char *placeholder = db_column_text(row, 0);
    const char *env = db_column_text(row, 1);
    if (old->placeholder ||
        (asked->placeholder && !placeholder_fits_template(placeholder, asked->placeholder)))
        return FAIL(err, ERROR_CONFLICT,
                    "%s already has the placeholder '%s', which guests may hold; leave out "
                    "--placeholder to keep it, or first run `policyctl secret rm --placeholder` "
                    "with it",
                    asked->env, SHOWN(slice_of(placeholder)));
    old->placeholder = xstrdup(placeholder);
    old->env = env ? xstrdup(env) : NULL;
    return true;
}

static bool find_predecessor(sqlite3 *db, struct predecessor *old, struct error *err)
{
    const struct secret_terms *asked = old->asked;
    return db_query(
        db,
        "SELECT placeholder, env FROM secrets"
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

static json_t *save(sqlite3 *db, const char *home, const struct secret_terms *terms,
                    struct slice payload, bool replaces, int64_t now, struct error *err)
{
    if (!secret_row_put(db, home, terms, payload, now, err))
        return NULL;
    json_t *description = describe(terms, now);
    json_object_set_new(description, "replaced", json_boolean(replaces));
    return description;
}

static json_t *save_custom(sqlite3 *db, const char *home, const struct secret_request *request,
                           const struct predecessor *old, int64_t now, struct error *err)
{
    AUTO_BUF struct buf generated = {0};
    struct secret_terms terms = request->terms;
    if (!old->placeholder)
        placeholder_generate(&generated, terms.placeholder);
    terms.placeholder = old->placeholder ? old->placeholder : buf_string(&generated);
    terms.env = terms.env ? terms.env : old->env;
    if (!check_no_overlap(db, &terms, err))
        return NULL;
    return save(db, home, &terms, request->payload, old->placeholder != NULL, now, err);
}

static json_t *save_named(sqlite3 *db, const char *home, const struct secret_request *request,
                          int64_t now, struct error *err)
{
    struct secret_terms terms = request->terms;
    int64_t mode = terms.mode;
    bool stored = false;
    if (!secret_store_has(db, &terms, &stored, err))
        return NULL;
    if (stored && request->keeps_mode &&
        !db_query_integer(db, "SELECT mode FROM secrets" WHERE_NAMED, NAMED_ARGS(&terms), &mode,
                          err))
        return NULL;
    terms.mode = (enum secret_mode)mode;
    return save(db, home, &terms, request->payload, stored, now, err);
}

json_t *secret_store_put(sqlite3 *db, const char *home, const struct secret_request *request,
                         int64_t now, struct error *err)
{
    const struct secret_terms *terms = &request->terms;
    if (terms->kind != SECRET_CUSTOM)
        return save_named(db, home, request, now, err);
    struct predecessor old = {.asked = terms};
    json_t *description =
        find_predecessor(db, &old, err) ? save_custom(db, home, request, &old, now, err) : NULL;
    free(old.placeholder);
    free(old.env);
    return description;
}

bool secret_store_has(sqlite3 *db, const struct secret_terms *terms, bool *stored,
                      struct error *err)
{
    int64_t found = 0;
    bool ok =
        db_query_integer(db, "SELECT 1 FROM secrets" WHERE_NAMED, NAMED_ARGS(terms), &found, err);
    *stored = found != 0;
    return ok;
}
