#include <stdlib.h>
#include <unistd.h>

#include "audit/verify.h"
#include "common/file.h"
#include "common/home.h"
#include "common/owner.h"
#include "common/progress.h"
#include "common/text.h"
#include "policyctl/answer.h"
#include "policyctl/client.h"
#include "policyctl/command.h"

#define KEYS_FILE_LIMIT MIB

struct key_ring {
    struct audit_key *keys;
    size_t count;
};

static void release_keys(struct key_ring *ring)
{
    for (size_t i = 0; i < ring->count; i++)
        audit_key_release(&ring->keys[i]);
    free(ring->keys);
}

static bool add_key(struct key_ring *ring, struct slice pem, const char *path, bool private,
                    struct error *err)
{
    struct audit_key key = {0};
    if (!audit_key_parse(&key, pem, path, private, err))
        return false;
    for (size_t i = 0; i < ring->count; i++) {
        if (strcmp(ring->keys[i].id, key.id) == 0) {
            audit_key_release(&key);
            return true;
        }
    }
    ring->keys = xgrow(ring->keys, ring->count, sizeof key);
    ring->keys[ring->count++] = key;
    return true;
}

/* A file may hold the keys of many nodes, one after another. */
static bool add_keys(struct key_ring *ring, const char *path, bool private, struct error *err)
{
    const struct slice begin = SLICE("-----BEGIN ");
    AUTO_BUF struct buf text = {.secret = true};
    if (!file_read(path, KEYS_FILE_LIMIT, &text, err))
        return false;
    struct slice rest = buf_slice(&text);
    rest = slice_skip(rest, min_size(slice_find(rest, begin), rest.len));
    do {
        size_t next = slice_find(slice_skip(rest, 1), begin);
        size_t length = next == SIZE_MAX ? rest.len : next + 1;
        if (!add_key(ring, slice_head(rest, length), path, private, err))
            return false;
        rest = slice_skip(rest, length);
    } while (rest.len);
    return true;
}

/* Keys come from the caller or from the home, and never from the files that are in question. */
static bool gather_keys(struct key_ring *ring, const json_t *paths, const char *home,
                        struct error *err)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        if (!add_keys(ring, json_string_value(json_array_get(paths, i)), false, err))
            return FAIL_PREFIX(err, "--key");
    }
    if (ring->count)
        return true;
    AUTO_FREE char *path = home_path(home, AUDIT_KEY_FILE);
    AUTO_IDENTITY struct own_identity identity = {0};
    if (owner_become(home, &identity, err) && add_keys(ring, path, true, err))
        return true;
    if (err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND,
                  "there is no key to verify with, as %s does not exist; give --key a file with "
                  "what `policyctl audit key` prints where the audit files were written",
                  path);
    return false;
}

static bool check_heads(const json_t *heads, struct error *err)
{
    for (size_t i = 0; i < json_array_size(heads); i++) {
        struct slice head = json_slice(json_array_get(heads, i));
        if (!hash_is_text(head, HASH_TEXT_SIZE - 1))
            return FAIL_INVALID(err,
                                "--head: '%s' is not a seal's hash; give the 64 digits that an "
                                "earlier `audit verify` printed",
                                SHOWN(head));
    }
    return true;
}

/* The home whose audit folder this is, or NULL. */
static char *home_of(const char *folder)
{
    char *path = realpath(folder, NULL);
    if (path && slice_ends_with(slice_of(path), SLICE("/" HOME_AUDIT))) {
        strrchr(path, '/')[1] = '\0';
        return path;
    }
    free(path);
    return NULL;
}

static json_t *answer_verify(struct invocation *call, struct error *err)
{
    __attribute__((cleanup(release_keys))) struct key_ring ring = {0};
    const char *folder = json_string_value(json_object_get(call->request, "folder"));
    const json_t *paths = json_object_get(call->request, "keys");
    const json_t *heads = json_object_get(call->request, "heads");
    bool needs_home = !folder || !json_array_size(paths);
    AUTO_FREE char *home = needs_home ? home_locate(invocation_text(call, "home"), err) : NULL;
    if ((needs_home && !home) || !check_heads(heads, err) || !gather_keys(&ring, paths, home, err))
        return NULL;
    AUTO_IDENTITY struct own_identity identity = {0};
    if (!folder && !owner_become(home, &identity, err))
        return NULL;
    AUTO_FREE char *own = folder ? NULL : home_path(home, HOME_AUDIT);
    AUTO_FREE char *named_home = folder ? home_of(folder) : NULL;
    struct verify_request request = {
        folder ? folder : own, ring.keys, ring.count, heads, folder ? named_home : home,
    };
    bool progress_shown = false;
    if (isatty(STDERR_FILENO))
        progress_listen(console_show_progress, &progress_shown);
    json_t *answer = audit_verify(&request, err);
    progress_listen(NULL, NULL);
    console_clear_progress(&progress_shown);
    return answer;
}

static void render_chain(struct console *console, const json_t *chain)
{
    const json_t *head = json_object_get(chain, "head");
    console_line(console, STYLE_PLAIN, "Key %s", answer_text(chain, "key_id"));
    if (answer_number(chain, "pruned_through"))
        console_line(console, STYLE_PLAIN, "  Pruned     through number %lld",
                     answer_number(chain, "pruned_through"));
    console_line(console, STYLE_PLAIN, "  Last file  %s (number %lld)", answer_text(head, "file"),
                 answer_number(head, "number"));
    console_line(console, STYLE_PLAIN, "  Last seal  %s", answer_text(head, "hash"));
}

static void render_verify(const struct invocation *call, const json_t *answer)
{
    struct console *console = call->console;
    if (!answer_is(answer, "ok")) {
        const char *file = answer_text(answer, *answer_text(answer, "path") ? "path" : "file");
        console_line(console, STYLE_BAD, "Not verified: %s%s%s", file, *file ? ": " : "",
                     answer_text(answer, "reason"));
        return;
    }
    long long files = answer_number(answer, "files"), records = answer_number(answer, "records");
    long long open = answer_number(answer, "open");
    console_line(console, STYLE_GOOD, "Verified %lld file%s with %lld record%s", files,
                 plural(files), records, plural(records));
    if (answer_number(answer, "recovered"))
        console_line(console, STYLE_PLAIN,
                     "%lld sealed as recovered, after a crash or changes made with no daemon",
                     answer_number(answer, "recovered"));
    if (open)
        console_line(console, STYLE_PLAIN, "%lld open file%s not sealed yet, and not verified",
                     open, open == 1 ? " is" : "s are");
    for (size_t i = 0; i < answer_count(answer, "chains"); i++)
        render_chain(console, json_array_get(json_object_get(answer, "chains"), i));
}

static void render_key(const struct invocation *call, const json_t *answer)
{
    console_lines(call->console, answer_text(answer, "pem"));
}

static char *describe_loss(const json_t *answer)
{
    long long files = answer_number(answer, "files"), records = answer_number(answer, "records");
    AUTO_FREE char *missing =
        xformat("; %lld more had gone missing", answer_number(answer, "missing"));
    return xformat("%lld audit file%s (%lld record%s, %lld bytes), up to %s%s", files,
                   plural(files), records, plural(records), answer_number(answer, "bytes"),
                   answer_text(answer, "last"), answer_number(answer, "missing") ? missing : "");
}

/* What goes is what was confirmed, however long the answer took. */
static json_t *answer_prune(struct invocation *call, struct error *err)
{
    if (!answer_is(call->request, "dry_run") && !invocation_has(call, "force")) {
        json_object_set_new(call->request, "dry_run", json_true());
        json_auto_t *plan = client_call(call, "audit.prune", call->request, err);
        json_object_del(call->request, "dry_run");
        if (!plan)
            return NULL;
        if (!answer_number(plan, "files")) {
            json_object_set_new(plan, "dry_run", json_false());
            return json_incref(plan);
        }
        AUTO_FREE char *loss = describe_loss(plan);
        if (!console_confirm(call->console, loss, err))
            return NULL;
        json_object_set(call->request, "through", json_object_get(plan, "through"));
    }
    return client_call(call, "audit.prune", call->request, err);
}

static void render_prune(const struct invocation *call, const json_t *answer)
{
    AUTO_FREE char *loss = describe_loss(answer);
    if (answer_number(answer, "files"))
        console_line(call->console, STYLE_PLAIN, "%s %s",
                     answer_is(answer, "dry_run") ? "Would remove" : "Removed", loss);
    else
        console_line(call->console, STYLE_PLAIN, "No finished audit file is due to be pruned");
}

const struct command audit_chain_commands[] = {
    {
        .words = "audit verify",
        .summary = "Check the seals of the audit files, and name the first bad file",
        .details = "Exits with 1 if they do not verify. Keep the last seal that it prints "
                   "elsewhere, and give it as --head next time.",
        .example = "audit verify collected --key node1.pub --key node2.pub",
        .parameters = PARAMETERS(
            {NULL, "DIR", "folder",
             "A folder of audit files, with its subfolders (default: the home's)"},
            {"key", "PUB", "keys", "A file with a node's public key (default: the home's key)",
             PARAMETER_REPEATED},
            {"head", "HASH", "heads", "A seal that must still be there", PARAMETER_REPEATED}),
        .answer = answer_verify,
        .render = render_verify,
        .verdict_key = "ok",
    },
    {
        .words = "audit key",
        .summary = "Print the public key that verifies the audit files, as PEM",
        .example = "audit key",
        .operation = "audit.key",
        .render = render_key,
    },
    {
        .words = "audit prune",
        .summary = "Remove the oldest audit files, so that the rest still verify",
        .example = "audit prune --older-than 90d --dry-run",
        .parameters = PARAMETERS(
            {"before", "TIME", "before",
             "Those sealed before a date or a time (UTC unless it has a zone)"},
            {"older-than", "DURATION", "older_than", "Those sealed longer ago than this"},
            {"max-bytes", "SIZE", "max_bytes", "Until the finished files fit in this size"},
            {"dry-run", NULL, "dry_run", "Only say what would go", PARAMETER_SWITCH},
            {"force", NULL, NULL, "Do not ask for confirmation", PARAMETER_SWITCH, .letter = 'f'}),
        .answer = answer_prune,
        .render = render_prune,
    },
    {0},
};
