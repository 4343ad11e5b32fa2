#include "credstore/approved.h"

#include "common/alloc.h"
#include "common/text.h"
#include "credstore/binding.h"
#include "credstore/request.h"
#include "credstore/row.h"

/* The terms say it all, but a row needs a payload. */
#define PAYLOAD SLICE("approved")

struct approved {
    const char *service;
    json_t *domains, *added, *removed;
};

static size_t index_of(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), item))
            return i;
    }
    return SIZE_MAX;
}

/* Read through the cipher, or sealing the list again would approve what an edit had put there. */
static bool take_stored(const struct secret_row *row, struct slice payload, void *context,
                        struct error *err)
{
    (void)payload;
    (void)err;
    struct approved *approved = context;
    if (row->terms.kind == SECRET_BINDING && strcmp(row->terms.name, approved->service) == 0)
        binding_list(row->terms.hosts, approved->domains);
    return true;
}

static bool apply(struct approved *approved, enum approved_edit edit, const json_t *typed,
                  struct error *err)
{
    AUTO_BUF struct buf canonical = {0};
    json_auto_t *asked = xcheck(json_array());
    if (edit == APPROVED_REMOVE && json_array_size(typed) == 0)
        json_array_extend(asked, approved->domains);
    else if (binding_canonicalise_as("DOMAIN", typed, &canonical, err))
        binding_list(buf_string(&canonical), asked);
    else
        return false;
    for (size_t i = 0; i < json_array_size(asked); i++) {
        json_t *domain = json_array_get(asked, i);
        size_t at = index_of(approved->domains, domain);
        if (edit != APPROVED_REMOVE && at == SIZE_MAX) {
            json_array_append(approved->domains, domain);
            json_array_append(approved->added, domain);
        } else if (edit == APPROVED_REMOVE) {
            if (json_array_remove(approved->domains, at) != 0)
                return FAIL(err, ERROR_NOT_FOUND,
                            "%s was not bound to %s by `secret bind`; `policyctl secret ls` shows "
                            "what was",
                            approved->service, json_string_value(domain));
            json_array_append(approved->removed, domain);
        }
    }
    return true;
}

static bool save(sqlite3 *db, const char *home, const struct approved *approved, int64_t now,
                 struct error *err)
{
    AUTO_BUF struct buf hosts = {0};
    struct secret_terms terms = {.kind = SECRET_BINDING, .name = approved->service};
    if (json_array_size(approved->domains) == 0)
        return secret_row_remove(db, &terms, err);
    if (!binding_canonicalise_as("DOMAIN", approved->domains, &hosts, err))
        return false;
    terms.hosts = buf_string(&hosts);
    return secret_row_put(db, home, &terms, PAYLOAD, now, err);
}

json_t *approved_edit(sqlite3 *db, const char *home, const char *service, enum approved_edit edit,
                      const json_t *domains, int64_t now, struct error *err)
{
    if (!secret_service_name_check(service, err))
        return NULL;
    struct approved approved = {service, xcheck(json_array()), xcheck(json_array()),
                                xcheck(json_array())};
    json_auto_t *answer =
        xcheck(json_pack("{s:s, s:o, s:o, s:o}", "service", service, "domains", approved.domains,
                         "added", approved.added, "removed", approved.removed));
    bool ok = secret_rows_walk(db, home, take_stored, &approved, err) &&
              apply(&approved, edit, domains, err) &&
              (edit == APPROVED_PREVIEW || save(db, home, &approved, now, err));
    return ok ? json_incref(answer) : NULL;
}
