#include "proxyd/ingress/token_call.h"

#include <stdio.h>

#include "common/text.h"
#include "credstore/keyring_logins.h"
#include "proxyd/ingress/token_call_private.h"

/* A guest's call holds the turn this long at least, which limits how often it has a login stored.
 */
#define GUEST_PACE (100 * MILLISECOND)
#define RETRY_PACE SECOND
#define ERRAND_LIMIT MINUTE

void token_call_schedule(struct token_call *self)
{
    loop_defer(self->phase.client->ingress->loop, &self->task);
}

static void run_step(struct task *task)
{
    struct token_call *self = CONTAINER_OF(task, struct token_call, task);
    self->step(self);
}

static void on_turn_ended(struct supply_wait *wait)
{
    token_call_schedule(CONTAINER_OF(wait, struct token_call, wait));
}

/* While the old token is valid, requests need not wait for the next attempt. */
static void report_failure(struct token_call *self, const char *cause)
{
    struct supply *supply = self->credential->supply;
    int64_t now = clock_monotonic();
    self->held.due_at = now + RETRY_PACE;
    if (self->held.due_at < self->held.usable_until)
        (void)!supply_put(supply, &self->held);
    supply_end_turn(supply, cause, now);
    self->has_turn = false;
}

static void fail(struct token_call *self, enum trouble_kind kind, const char *cause)
{
    struct trouble trouble = trouble_of(kind, "the OAuth token request for %s failed: %s",
                                        self->credential->name.ptr, cause);
    if (self->own && self->has_turn)
        report_failure(self, trouble.cause);
    stream_close(&self->guest, &trouble);
    client_close(self->phase.client);
}

void token_call_fail_for_memory(struct token_call *self)
{
    fail(self, TROUBLE_INTERNAL, "memory has run out");
}

static void answer(struct token_call *self)
{
    const struct oauth_reply *reply = &self->errand.reply;
    struct http_head head = {.status = reply->status, .fields = reply->fields};
    if (self->update && self->update->refused) {
        fail(self, TROUBLE_SECRET, "the login was not stored; proxyd's log says why");
    } else if (head.status != 204 &&
               !errand_set_length(&head, &self->arena, buf_len(&reply->body))) {
        token_call_fail_for_memory(self);
    } else {
        stream_send_head(&self->guest, &head);
        (void)!stream_send_data(&self->guest, buf_slice(&reply->body));
        stream_send_end(&self->guest, NULL);
        stream_close(&self->guest, NULL);
        client_close(self->phase.client);
    }
}

static bool write_login(struct token_call *self, struct buf *payload)
{
    AUTO_BUF struct buf client = {.secret = true};
    struct oauth_login login = oauth_reply_login(&self->errand.reply, clock_wall());
    if (self->trusted && !oauth_request_remember(&self->request, &client))
        return false;
    login.client = buf_slice(&client);
    if (self->errand.renews && !login.refresh.len)
        login.refresh = self->held.renewer;
    if (!self->trusted)
        login.due_at = 0; /* the proxy knows no safe way to refresh it */
    return oauth_login_write(&login, payload);
}

/* The keeper takes over the turn, so the login is stored whatever becomes of the call. */
static void store(struct token_call *self)
{
    const struct client *client = self->phase.client;
    self->update = login_update_new(self->keyring, self->credential, client->sandbox);
    if (!self->update ||
        (self->errand.reply.access.len && !write_login(self, &self->update->payload))) {
        token_call_fail_for_memory(self);
        return;
    }
    self->update->renewed = self->errand.renews;
    self->update->fetched = self->own;
    self->step = answer;
    supply_wait_start(&self->wait, client->ingress->loop, self->credential->supply);
    if (login_keeper_submit(client->ingress->login_keeper, self->update))
        self->has_turn = false;
    else
        fail(self, TROUBLE_INTERNAL, "proxyd is stopping");
}

/* The answer may be the proxy's own, such as a denial, and then it says why. */
static void fail_for_no_token(struct token_call *self)
{
    const struct oauth_reply *reply = &self->errand.reply;
    const struct field *status = fields_find(&reply->fields, SLICE("proxy-status"));
    const struct slice key = SLICE("details=");
    size_t at = status ? slice_find(status->value, key) : SIZE_MAX;
    struct slice why = at == SIZE_MAX ? SLICE("no token") : slice_skip(status->value, at + key.len);
    char cause[400];
    (void)snprintf(cause, sizeof cause, "%u, %s", reply->status, SHOWN(why));
    fail(self, TROUBLE_SECRET, cause);
}

static void take_turn(struct token_call *self);

static void read_reply(struct token_call *self)
{
    struct errand *errand = &self->errand;
    struct oauth_reply *reply = &errand->reply;
    deadline_clear(&self->phase.client->deadline);
    if (!errand->answered) {
        fail(self, errand->trouble.kind, errand->trouble.cause);
        return;
    }
    const char *fault = oauth_reply_disarm(reply, self->credential->oauth, &self->arena);
    if (fault) {
        fail(self, TROUBLE_SECRET, fault);
    } else if (reply->access.len && !self->has_turn) {
        take_turn(self);
    } else if (reply->access.len || (errand->renews && reply->invalid_grant)) {
        store(self);
    } else if (self->own) {
        fail_for_no_token(self);
    } else {
        answer(self);
    }
}

static void send_request(struct token_call *self)
{
    self->step = read_reply;
    self->asked = true;
    deadline_set(&self->phase.client->deadline, ERRAND_LIMIT);
    errand_start(&self->errand, &self->request, buf_slice(&self->body));
}

static bool add_refresh_token(struct token_call *self)
{
    const struct slice token = self->held.renewer;
    self->errand.renews = true;
    buf_free(&self->body);
    return (!self->own || oauth_request_recall(&self->request, self->held.details, &self->arena)) &&
           oauth_request_renew(&self->request, token, &self->arena, &self->body) &&
           oauth_reply_hide(&self->errand.reply, &self->arena, token);
}

/* With no login the sentinel goes as it is, and the server tells the guest to log in. */
static void send_refresh(struct token_call *self)
{
    if (!self->own && !self->guest.peer)
        client_close(self->phase.client);
    else if (!supply_get(self->credential->supply, &self->arena, &self->held) ||
             (self->held.renewer.len && !add_refresh_token(self)))
        token_call_fail_for_memory(self);
    else
        send_request(self);
}

static void take_turn(struct token_call *self)
{
    struct client *client = self->phase.client;
    self->has_turn = supply_take_turn(self->credential->supply);
    if (self->has_turn) {
        self->step = self->errand.over ? store : send_refresh;
        deadline_set(&client->deadline, GUEST_PACE);
    } else {
        self->step = take_turn;
        supply_wait_start(&self->wait, client->ingress->loop, self->credential->supply);
    }
}

void token_call_read_request(struct token_call *self)
{
    if (!self->guest.peer) {
        client_close(self->phase.client);
    } else if (self->body.failed) {
        fail(self, TROUBLE_BAD_REQUEST, "its body is over 64 KiB");
    } else if (self->request_ended) {
        const char *fault =
            oauth_request_read(&self->request, self->credential->oauth, buf_slice(&self->body));
        if (fault)
            fail(self, TROUBLE_BAD_REQUEST, fault);
        else if (self->request.refreshes && self->trusted &&
                 slice_equal(self->request.method, SLICE("POST")))
            take_turn(self);
        else
            send_request(self);
    } else if (self->expects_continue) {
        self->expects_continue = false;
        stream_send_head(&self->guest, &(struct http_head){.status = 100});
    }
}

static void expire(struct phase *phase)
{
    struct token_call *self = (struct token_call *)phase;
    if (self->step == read_reply && !self->errand.over)
        fail(self, TROUBLE_RESPONSE_TIMEOUT, "no reply came within a minute");
    else
        token_call_schedule(self);
}

static void review(struct phase *phase)
{
    struct token_call *self = (struct token_call *)phase;
    const struct client *client = phase->client;
    const struct keyring *keyring = client->ingress->generation->keyring;
    const struct supply *supply = self->credential->supply;
    /* Once the server has been asked, its reply may hold the only refresh token that works. */
    if (self->asked ? keyring_login_standing(keyring, supply) == LOGIN_GONE
                    : !keyring_login_is_in_force(keyring, client->sandbox->name, supply))
        fail(self, TROUBLE_SECRET, "its kit or its login has been changed or removed");
}

static void leave(struct phase *phase)
{
    struct token_call *self = (struct token_call *)phase;
    struct trouble trouble = trouble_of(TROUBLE_SECRET, "the OAuth token request was given up");
    stream_close(&self->errand.stream, self->errand.answered ? NULL : &trouble);
    stream_close(&self->guest, &trouble);
    supply_wait_cancel(&self->wait);
    link_remove(&self->task.link);
    if (self->has_turn)
        supply_yield_turn(self->credential->supply);
    login_update_unref(self->update);
    login_keeper_end_call(self->keeper);
    json_decref(self->request.members);
    buf_free(&self->body);
    buf_free(&self->errand.reply.body);
    arena_release(&self->arena);
    keyring_unref(self->keyring);
}

struct token_call *token_call_begin(const struct client *guest, const struct credential *credential,
                                    bool own, struct trouble *trouble)
{
    static const struct phase_events events = {.expire = expire, .review = review, .leave = leave};
    struct login_keeper *keeper = guest->ingress->login_keeper;
    if (!login_keeper_begin_call(keeper)) {
        *trouble = trouble_of(TROUBLE_LIMIT, "another proxyd is taking over, so this one cannot "
                                             "store tokens; try again on a new connection");
        return NULL;
    }
    /* There is one refresh at a time, and a sandbox at its limit needs it too. */
    struct client *client = client_stand_in(guest, !own, trouble);
    struct token_call *self = client ? client_enter(client, &events, sizeof *self) : NULL;
    if (!self) {
        login_keeper_end_call(keeper);
        return NULL;
    }
    self->keeper = keeper;
    self->task.run = run_step;
    self->wait.done = on_turn_ended;
    self->keyring = keyring_ref(guest->ingress->generation->keyring);
    self->credential = credential;
    self->own = own;
    self->body = (struct buf){.secret = true, .cap = own ? 0 : OAUTH_BODY_LIMIT};
    self->errand = (struct errand){client, credential, &self->arena, &self->task};
    return self;
}

void token_call_refresh(const struct exchange *exchange, const struct credential *credential)
{
    struct supply *supply = credential->supply;
    int64_t now = clock_monotonic();
    if (!supply_take_turn_if_due(supply, exchange->started, now))
        return;
    struct trouble trouble = trouble_out_of_memory();
    struct token_call *self = token_call_begin(exchange->client, credential, true, &trouble);
    if (!self) {
        supply_end_turn(supply, trouble.cause, now);
        return;
    }
    self->has_turn = self->trusted = true;
    self->step = send_refresh;
    int64_t failed_at = supply_failed_at(supply);
    if (failed_at && failed_at + RETRY_PACE > now)
        deadline_set(&self->phase.client->deadline, failed_at + RETRY_PACE - now);
    else
        token_call_schedule(self);
}
