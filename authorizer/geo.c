#include "authorizer/geo.h"

#include <errno.h>
#include <fcntl.h>
#include <maxminddb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/broker.h"
#include "common/text.h"

#define DATABASE_LIMIT (1024 * MIB)

static const struct {
    const char *setting, *example;
    const char *const paths[2][3]; /* into a record; the first that is there counts */
} fields[] = {
    [GEO_COUNTRY] = {"geo.country_db",
                     "GeoLite2-Country.mmdb",
                     {{"country", "iso_code"}, {"registered_country", "iso_code"}}},
    [GEO_ASN] = {"geo.asn_db", "GeoLite2-ASN.mmdb", {{"autonomous_system_number"}}},
};

struct database {
    bool is_open;
    MMDB_s mmdb;
    struct error absence;
};

struct geo {
    atomic_size_t references;
    struct database databases[GEO_FIELD_COUNT];
};

static bool copy_file(int file, int copy, struct error *err)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return FAIL_ERRNO(err, "it cannot be read");
    if (!S_ISREG(status.st_mode) || (size_t)status.st_size > DATABASE_LIMIT)
        return FAIL_INVALID(err, "it is not a regular file of at most 1 GiB");
    for (off_t offset = 0; offset < status.st_size;) {
        ssize_t sent = sendfile(copy, file, &offset, (size_t)(status.st_size - offset));
        if (sent <= 0)
            return sent ? FAIL_ERRNO(err, "it cannot be copied")
                        : FAIL_INVALID(err, "it shrank while it was read");
    }
    return true;
}

/* The library takes only a path, and its mapping outlives the descriptor. */
static bool map_copy(int copy, MMDB_s *mmdb, struct error *err)
{
    char path[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    int result = MMDB_open(path, MMDB_MODE_MMAP, mmdb);
    return result == MMDB_SUCCESS ||
           FAIL_INVALID(err, "it is not a whole MMDB file (%s)", MMDB_strerror(result));
}

static bool open_copy(const char *path, MMDB_s *mmdb, struct error *err)
{
    int file = broker_open(path, O_NONBLOCK);
    if (file < 0)
        return errno == EISDIR ? FAIL_INVALID(err, "it is a folder, and not a regular file")
                               : FAIL_ERRNO(err, "it cannot be opened") || broker_explain(err);
    int copy = memfd_create("geo", MFD_CLOEXEC);
    bool opened = copy < 0 ? FAIL_ERRNO(err, "it cannot be copied")
                           : copy_file(file, copy, err) && map_copy(copy, mmdb, err);
    if (copy >= 0)
        close(copy);
    close(file);
    return opened;
}

/* With the two settings swapped, no deny would ever match. */
static bool check_type(MMDB_s *mmdb, enum geo_field field, struct error *err)
{
    const char *type = mmdb->metadata.database_type;
    bool countries = strcasestr(type, "country") || strcasestr(type, "city");
    bool systems = strcasestr(type, "asn") != NULL;
    if (countries == systems || countries == (field == GEO_COUNTRY))
        return true;
    error_set(err, ERROR_INVALID, "it is a database of another kind, %s", SHOWN(slice_of(type)));
    MMDB_close(mmdb);
    return false;
}

static void load(struct database *database, enum geo_field field, const char *path)
{
    struct error cause;
    if (!path) {
        error_set(&database->absence, ERROR_INVALID,
                  "%s is not set; run `policyctl settings set %s FILE` with a file such as %s",
                  fields[field].setting, fields[field].setting, fields[field].example);
        return;
    }
    database->is_open =
        open_copy(path, &database->mmdb, &cause) && check_type(&database->mmdb, field, &cause);
    if (!database->is_open)
        error_set(&database->absence, ERROR_INVALID,
                  "%s is '%s', but %s; set it to a file such as %s", fields[field].setting,
                  SHOWN(slice_of(path)), cause.message, fields[field].example);
}

struct geo *geo_load(const char *country_path, const char *asn_path)
{
    struct geo *geo = xcalloc(1, sizeof *geo);
    atomic_init(&geo->references, 1);
    load(&geo->databases[GEO_COUNTRY], GEO_COUNTRY, country_path);
    load(&geo->databases[GEO_ASN], GEO_ASN, asn_path);
    return geo;
}

struct geo *geo_ref(struct geo *geo)
{
    if (geo)
        atomic_fetch_add_explicit(&geo->references, 1, memory_order_relaxed);
    return geo;
}

void geo_unref(struct geo *geo)
{
    if (!geo || atomic_fetch_sub(&geo->references, 1) != 1)
        return;
    for (size_t i = 0; i < GEO_FIELD_COUNT; i++) {
        if (geo->databases[i].is_open)
            MMDB_close(&geo->databases[i].mmdb);
    }
    free(geo);
}

const char *geo_setting(enum geo_field field)
{
    return fields[field].setting;
}

bool geo_check(const struct geo *geo, enum geo_field field, struct error *err)
{
    struct database unset;
    if (geo && geo->databases[field].is_open)
        return true;
    if (!geo)
        load(&unset, field, NULL);
    *err = geo ? geo->databases[field].absence : unset.absence;
    return false;
}

static bool read_value(const MMDB_entry_data_s *data, enum geo_field field, uint32_t *value)
{
    if (field == GEO_COUNTRY)
        return data->type == MMDB_DATA_TYPE_UTF8_STRING &&
               country_parse((struct slice){data->utf8_string, data->data_size}, value);
    if (data->type == MMDB_DATA_TYPE_UINT16)
        *value = data->uint16;
    else if (data->type == MMDB_DATA_TYPE_UINT32)
        *value = data->uint32;
    else
        return false;
    return true;
}

static bool read_record(MMDB_entry_s *record, enum geo_field field, uint32_t *value)
{
    for (size_t i = 0; i < COUNT_OF(fields[field].paths) && fields[field].paths[i][0]; i++) {
        MMDB_entry_data_s data;
        int result = MMDB_aget_value(record, &data, fields[field].paths[i]);
        if (result == MMDB_SUCCESS && data.has_data)
            return read_value(&data, field, value);
        if (result != MMDB_SUCCESS && result != MMDB_LOOKUP_PATH_DOES_NOT_MATCH_DATA_ERROR)
            return false;
    }
    return true;
}

bool geo_find(const struct geo *geo, enum geo_field field, const struct address *address,
              uint32_t *value)
{
    *value = 0;
    if (!geo || !geo->databases[field].is_open)
        return false;
    struct sockaddr_storage storage;
    int result;
    endpoint_to_sockaddr(&(struct endpoint){.address = *address}, &storage);
    MMDB_lookup_result_s found =
        MMDB_lookup_sockaddr(&geo->databases[field].mmdb, (struct sockaddr *)&storage, &result);
    if (result != MMDB_SUCCESS)
        return result == MMDB_IPV6_LOOKUP_IN_IPV4_DATABASE_ERROR;
    return !found.found_entry || read_record(&found.entry, field, value);
}

struct place geo_place(const struct geo *geo, const struct address *address)
{
    struct place place = {0};
    uint32_t value;
    if (geo_find(geo, GEO_COUNTRY, address, &value))
        country_format(value, place.country);
    if (geo_find(geo, GEO_ASN, address, &value))
        place.asn = value;
    return place;
}
