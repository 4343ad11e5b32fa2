/* Variables are set in the reverse order of precedence, so that the last one wins. */
#include "proxyd/control/sentinels.h"

#include "credstore/keyring.h"
#include "credstore/row.h"
#include "credstore/service.h"
#include "proxyd/control/call.h"
#include "proxyd/control/kit_store.h"

struct listing {
    const json_t *declared; /* by the sandbox's kits */
    json_t *variables;
    json_t *stored; /* its keys are the services that have a secret */
    json_t *own;    /* the variables of the sandbox's own custom secrets, which come last */
};

static bool add_row(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)err;
    const struct listing *listing = context;
    const struct secret_terms terms = secret_row_read(row).terms;
    if (terms.kind == SECRET_CUSTOM && terms.env)
        json_put(terms.sandbox ? listing->own : listing->variables, terms.env,
                 json_text(slice_of(terms.placeholder)));
    if (terms.kind != SECRET_SERVICE)
        return true;
    json_put(listing->stored, terms.name, json_true());
    const struct service *service =
        keyring_declares(listing->declared, terms.name) ? NULL : service_find(terms.name);
    for (size_t i = 0; service && service->variables[i]; i++)
        json_put(listing->variables, service->variables[i], json_string(service->sentinel));
    return true;
}

static void withhold(json_t *variables, const char *variable)
{
    if (!json_object_get(variables, variable))
        json_put(variables, variable, json_null());
}

static void add_block(const struct listing *listing, const json_t *block)
{
    const char *name = json_string_value(json_object_get(block, "service"));
    const char *variable =
        json_string_value(json_object_get(json_object_get(block, "apiKey"), "name"));
    const struct service *service = service_find(name);
    for (size_t i = 0; service && service->variables[i]; i++)
        withhold(listing->variables, service->variables[i]);
    if (!variable)
        return;
    /* A tool that finds a key in its variable would never log in. */
    bool logs_in = json_object_get(block, "oauth") && !json_object_get(listing->stored, name);
    if (json_is_true(json_object_get(block, "in_phase")) && !logs_in)
        json_put(listing->variables, variable, json_string(service_sentinel(name)));
    else
        withhold(listing->variables, variable);
}

json_t *sentinels_list(sqlite3 *db, const char *sandbox, struct error *err)
{
    json_auto_t *declarations = kit_store_declarations(db, sandbox, err);
    json_auto_t *variables = JSON_PACK("{}");
    json_auto_t *stored = JSON_PACK("{}");
    json_auto_t *own = JSON_PACK("{}");
    struct listing listing = {json_object_get(declarations, sandbox), variables, stored, own};
    if (!declarations ||
        !db_query(db,
                  "SELECT " SECRET_COLUMNS " FROM secrets WHERE sandbox IS NULL OR sandbox = ?"
                  " ORDER BY sandbox, kind DESC, id",
                  DB_ARGS(db_text(sandbox)), add_row, &listing, err))
        return NULL;
    for (size_t i = 0; i < json_array_size(listing.declared); i++)
        add_block(&listing, json_array_get(listing.declared, i));
    json_object_update(variables, own);
    return json_incref(variables);
}
