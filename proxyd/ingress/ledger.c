#include "proxyd/ingress/ledger.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "audit/management.h"
#include "audit/space.h"
#include "common/alloc.h"
#include "common/buf.h"
#include "common/clock.h"
#include "common/home.h"
#include "common/log.h"
#include "common/table.h"

#define POLL (200 * MILLISECOND)

/* With less room the disk counts as full. Otherwise a short record that fits would reopen it for a
 * longer one that does not, and each time a name would go to DNS unrecorded. */
#define LEAST_ROOM (64 * KIB)

/* A sandbox that wrote less than this, or than reserve / BLAMED_PART, did not fill the disk. */
#define LEAST_BLAMED (64 * KIB)

enum {
    BLAMED_PART = 16,
    PERIODS = 12,
};

/* The bytes of the last hour. */
struct usage {
    int64_t newest; /* the number of the latest period */
    uint64_t bytes[PERIODS];
};

struct account {
    struct table_entry entry;
    struct ledger *ledger;
    char uid[UUID_SIZE];
    char name[SANDBOX_NAME_SIZE];
    size_t references;
    struct usage usage;
    int64_t second_ends; /* of the second in which `denials` were recorded */
    uint64_t denials;
    struct fold fold;
    uint64_t fold_likeness;
    atomic_bool throttled;
};

struct ledger {
    struct audit_writer *writer;
    char *folder;
    pthread_t watcher;
    bool warned_low, warned_full; /* the watcher's */
    atomic_bool full;

    pthread_mutex_t lock; /* guards the rest, and the accounts; never held over the disk */
    pthread_cond_t wake;
    bool stopping;
    uint64_t reserve, revision;
    struct table accounts;
    uint64_t lost, lost_unrecorded;
    int64_t lost_since;
};

/* A worker's `now` may lag a little, and then counts in the latest period. */
static void usage_add(struct usage *usage, uint64_t bytes, int64_t now)
{
    int64_t period = now / (HOUR / PERIODS);
    if (period - usage->newest >= PERIODS)
        *usage = (struct usage){.newest = period};
    while (usage->newest < period)
        usage->bytes[++usage->newest % PERIODS] = 0;
    usage->bytes[usage->newest % PERIODS] += bytes;
}

static uint64_t usage_sum(struct usage *usage, int64_t now)
{
    uint64_t sum = 0;
    usage_add(usage, 0, now);
    for (size_t i = 0; i < PERIODS; i++)
        sum += usage->bytes[i];
    return sum;
}

static struct account *add_account(struct ledger *ledger, const struct sandbox *sandbox)
{
    struct account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    account->ledger = ledger;
    if (sandbox) {
        memcpy(account->uid, sandbox->uid, sizeof account->uid);
        memcpy(account->name, sandbox->name, sizeof account->name);
    }
    if (table_add(&ledger->accounts, &account->entry, slice_of(account->uid)))
        return account;
    free(account);
    return NULL;
}

struct account *account_open(struct ledger *ledger, const struct sandbox *sandbox)
{
    pthread_mutex_lock(&ledger->lock);
    struct table_entry *entry =
        table_find(&ledger->accounts, slice_of(sandbox ? sandbox->uid : ""));
    struct account *account =
        entry ? CONTAINER_OF(entry, struct account, entry) : add_account(ledger, sandbox);
    if (account)
        account->references++;
    pthread_mutex_unlock(&ledger->lock);
    return account;
}

void account_close(struct account *account)
{
    struct ledger *ledger = account->ledger;
    pthread_mutex_lock(&ledger->lock);
    if (--account->references == 0) {
        table_remove(&ledger->accounts, &account->entry);
        free(account);
    }
    pthread_mutex_unlock(&ledger->lock);
}

void account_charge(struct account *account, uint64_t bytes, int64_t now)
{
    pthread_mutex_lock(&account->ledger->lock);
    usage_add(&account->usage, bytes, now);
    pthread_mutex_unlock(&account->ledger->lock);
}

enum denial_fate account_deny(struct account *account, uint64_t likeness, uint64_t per_second,
                              int64_t now)
{
    enum denial_fate fate = DENIAL_RECORDED;
    pthread_mutex_lock(&account->ledger->lock);
    if (now >= account->second_ends) {
        account->second_ends = now + SECOND;
        account->denials = 0;
    }
    if (account->denials < per_second) {
        account->denials++;
    } else if (account->fold.count++ == 0) {
        account->fold_likeness = likeness;
        fate = DENIAL_OPENS_FOLD;
    } else {
        account->fold.mixed |= likeness != account->fold_likeness;
        fate = DENIAL_FOLDED;
    }
    pthread_mutex_unlock(&account->ledger->lock);
    return fate;
}

struct fold account_close_fold(struct account *account)
{
    pthread_mutex_lock(&account->ledger->lock);
    struct fold fold = account->fold;
    account->fold = (struct fold){0};
    pthread_mutex_unlock(&account->ledger->lock);
    return fold;
}

bool account_is_throttled(const struct account *account)
{
    return atomic_load_explicit(&account->throttled, memory_order_relaxed);
}

bool ledger_is_full(const struct ledger *ledger)
{
    return atomic_load_explicit(&ledger->full, memory_order_relaxed);
}

void ledger_note_loss(struct ledger *ledger, uint64_t records)
{
    pthread_mutex_lock(&ledger->lock);
    if (!ledger->lost_unrecorded)
        ledger->lost_since = clock_wall();
    ledger->lost += records;
    ledger->lost_unrecorded += records;
    ledger->full = true;
    pthread_mutex_unlock(&ledger->lock);
}

/* `space` is zeroed if it is unknown. */
static bool read_space(struct ledger *ledger, struct audit_space *space)
{
    pthread_mutex_lock(&ledger->lock);
    uint64_t reserve = ledger->reserve;
    pthread_mutex_unlock(&ledger->lock);
    *space = (struct audit_space){0};
    return audit_space_read(ledger->folder, reserve, space);
}

static void record_loss(struct ledger *ledger)
{
    struct error err; /* the writer logs its own failures */
    pthread_mutex_lock(&ledger->lock);
    const struct audit_loss loss = {clock_wall(), ledger->lost_since, ledger->lost_unrecorded,
                                    ledger->revision};
    pthread_mutex_unlock(&ledger->lock);
    if (!loss.records || !audit_record_loss(ledger->writer, &loss, &err))
        return;
    log_warning("audit records lost: %" PRIu64, loss.records);
    pthread_mutex_lock(&ledger->lock);
    ledger->lost_unrecorded -= loss.records;
    ledger->lost_since = loss.time; /* for any that were lost during the write */
    pthread_mutex_unlock(&ledger->lock);
}

/* Of the sandboxes that wrote anything. Strangers are left out, or a guest could raise it by
 * sending a wrong token. */
static uint64_t average_usage(struct ledger *ledger, int64_t now)
{
    uint64_t sum = 0;
    uint64_t writers = 0;
    TABLE_EACH (entry, &ledger->accounts) {
        struct account *account = CONTAINER_OF(entry, struct account, entry);
        uint64_t bytes = account->name[0] ? usage_sum(&account->usage, now) : 0;
        sum += bytes;
        writers += bytes > 0;
    }
    return writers ? sum / writers : 0;
}

/* One that is throttled stays so down to half the average. Otherwise equal writers would free each
 * other by turns, and fill the disk together. */
static bool is_to_blame(struct account *account, const struct audit_space *space, uint64_t average,
                        int64_t now)
{
    uint64_t bytes = usage_sum(&account->usage, now);
    return space->free < space->reserve && bytes >= LEAST_BLAMED &&
           bytes >= space->reserve / BLAMED_PART &&
           bytes >= (account_is_throttled(account) ? average / 2 : average);
}

/* Throttling the strangers only folds all their denials, so it is not announced. */
static void throttle(struct ledger *ledger, const struct audit_space *space)
{
    AUTO_BUF struct buf began = {0};
    AUTO_BUF struct buf ended = {0};
    int64_t now = clock_monotonic();
    pthread_mutex_lock(&ledger->lock);
    uint64_t average = average_usage(ledger, now);
    TABLE_EACH (entry, &ledger->accounts) {
        struct account *account = CONTAINER_OF(entry, struct account, entry);
        bool blamed = is_to_blame(account, space, average, now);
        struct buf *names = blamed ? &began : &ended;
        if (blamed != account_is_throttled(account) && account->name[0])
            buf_printf(names, "%s%s", buf_len(names) ? " " : "", account->name);
        account->throttled = blamed;
    }
    pthread_mutex_unlock(&ledger->lock);
    for (struct slice rest = buf_slice(&ended), name; rest.len && slice_next(&rest, ' ', &name);)
        log_info("sandbox %.*s is served again", SLICE_ARG(name));
    for (struct slice rest = buf_slice(&began), name; rest.len && slice_next(&rest, ' ', &name);)
        log_warning("sandbox %.*s gets 503: it wrote much of the last hour's audit records, and "
                    "less than audit.reserve is free",
                    SLICE_ARG(name));
}

/* Space that hovers about the mark gets one warning. */
static void warn(struct ledger *ledger, const struct audit_space *space)
{
    bool low = space->free < space->low;
    bool full = space->free < LEAST_ROOM;
    if (low && !ledger->warned_low)
        log_warning("the audit disk is filling: %" PRIu64 " KiB are free for %s; make room, or "
                    "run `policyctl audit prune`",
                    space->free / (uint64_t)KIB, ledger->folder);
    if (full && !ledger->warned_full)
        log_error("the audit disk is full; make room in %s", ledger->folder);
    if (space->free > space->low + space->low / 4)
        ledger->warned_low = ledger->warned_full = false;
    ledger->warned_low |= low;
    ledger->warned_full |= full;
}

static void look(struct ledger *ledger)
{
    struct audit_space space;
    bool known = read_space(ledger, &space);
    bool has_room = !known || space.free >= LEAST_ROOM;
    if (known)
        warn(ledger, &space);
    if (has_room)
        record_loss(ledger);
    throttle(ledger, &space);
    pthread_mutex_lock(&ledger->lock);
    ledger->full = !has_room || ledger->lost_unrecorded;
    pthread_mutex_unlock(&ledger->lock);
}

/* False once it is to stop. */
static bool rest(struct ledger *ledger)
{
    int64_t until = clock_monotonic() + POLL;
    const struct timespec deadline = {until / SECOND, until % SECOND * 1000};
    pthread_mutex_lock(&ledger->lock);
    if (!ledger->stopping)
        pthread_cond_clockwait(&ledger->wake, &ledger->lock, CLOCK_MONOTONIC, &deadline);
    bool stopping = ledger->stopping;
    pthread_mutex_unlock(&ledger->lock);
    return !stopping;
}

static void *watch(void *ledger)
{
    while (rest(ledger))
        look(ledger);
    return NULL;
}

static void ledger_free(struct ledger *ledger)
{
    table_free(&ledger->accounts);
    pthread_mutex_destroy(&ledger->lock);
    pthread_cond_destroy(&ledger->wake);
    free(ledger->folder);
    free(ledger);
}

struct ledger *ledger_start(struct audit_writer *writer, const char *home, struct error *err)
{
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    ledger->writer = writer;
    ledger->folder = home_path(home, HOME_AUDIT);
    pthread_mutex_init(&ledger->lock, NULL);
    pthread_cond_init(&ledger->wake, NULL);
    look(ledger);
    int error = pthread_create(&ledger->watcher, NULL, watch, ledger);
    if (!error)
        return ledger;
    error_set(err, ERROR_INTERNAL, "cannot start watching the audit disk: %s", strerror(error));
    ledger_free(ledger);
    return NULL;
}

void ledger_configure(struct ledger *ledger, const struct settings *settings, uint64_t revision)
{
    pthread_mutex_lock(&ledger->lock);
    ledger->reserve = settings->audit_reserve;
    ledger->revision = revision;
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_stop(struct ledger *ledger)
{
    if (!ledger)
        return;
    pthread_mutex_lock(&ledger->lock);
    ledger->stopping = true;
    pthread_cond_signal(&ledger->wake);
    pthread_mutex_unlock(&ledger->lock);
    pthread_join(ledger->watcher, NULL);
    record_loss(ledger);
    if (ledger->lost_unrecorded)
        log_error("audit records lost, with no room to say so in the trail: %" PRIu64,
                  ledger->lost_unrecorded);
    ledger_free(ledger);
}

void ledger_describe(struct ledger *ledger, json_t *audit)
{
    struct audit_space space;
    json_t *throttled = xcheck(json_array());
    if (read_space(ledger, &space)) {
        json_object_set_new(audit, "free_bytes", json_integer((json_int_t)space.free));
        json_object_set_new(audit, "reserve_bytes", json_integer((json_int_t)space.reserve));
    }
    pthread_mutex_lock(&ledger->lock);
    json_object_set_new(audit, "full", json_boolean(ledger_is_full(ledger)));
    json_object_set_new(audit, "lost_records", json_integer((json_int_t)ledger->lost));
    TABLE_EACH (entry, &ledger->accounts) {
        const struct account *account = CONTAINER_OF(entry, struct account, entry);
        if (account_is_throttled(account) && account->name[0])
            json_array_append_new(throttled, json_string(account->name));
    }
    pthread_mutex_unlock(&ledger->lock);
    json_object_set_new(audit, "throttled", throttled);
}
