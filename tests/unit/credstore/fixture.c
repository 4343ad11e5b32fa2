#include "tests/unit/credstore/fixture.h"

#include "tests/unit/quoted_json.h"
#include "tests/unit/scratch.h"

int fixture_open(void **state)
{
    struct error err;
    struct fixture *fixture = xcalloc(1, sizeof *fixture);
    *state = fixture;
    fixture->home = scratch_make();
    AUTO_FREE char *path = xformat("%s/postern.db", fixture->home);
    fixture->db = db_open(path, (const char *[]){secret_store_migration_1}, 1, &err);
    return fixture->db ? 0 : -1;
}

int fixture_close(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    db_close(fixture->db);
    return scratch_remove(fixture->home);
}

json_t *fixture_try_set(const struct fixture *fixture, const char *members, struct error *err)
{
    AUTO_FREE char *text = xformat("{%s}", members);
    json_auto_t *request = quoted_json(text);
    struct secret_request asked = {0};
    bool named = json_object_get(request, "service") || json_object_get(request, "registry");
    bool ok = named ? secret_request_read_named(request, &asked, err)
                    : secret_request_read_custom(request, &asked, err);
    json_t *secret = ok ? secret_store_put(fixture->db, fixture->home, &asked, 0, err) : NULL;
    buf_free(&asked.hosts);
    return secret;
}

void fixture_set(const struct fixture *fixture, const char *members)
{
    struct error err;
    json_auto_t *secret = fixture_try_set(fixture, members, &err);
    assert_ok(secret, &err);
}
