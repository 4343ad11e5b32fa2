#include "policyctl/audit_input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/home.h"
#include "common/progress.h"
#include "common/text.h"

enum {
    DAMAGE_REPORT_LIMIT = 20,
};

static const char *text_of(const struct audit_input *input, const char *key)
{
    return json_string_value(json_object_get(input->call->request, key));
}

static bool add_host(struct audit_input *input, struct slice text, struct error *err)
{
    input->hosts = xgrow(input->hosts, input->filter.host_count, sizeof *input->hosts);
    input->filter.hosts = input->hosts;
    struct resource *resource = &input->hosts[input->filter.host_count++];
    if (!resource_parse(slice_trim(text), resource, err))
        return false;
    return resource->kind != RESOURCE_GEO ||
           FAIL_INVALID(err, "'%s' is a region; give a name, a pattern or a CIDR", SHOWN(text));
}

static bool add_hosts(struct audit_input *input, const char *list, struct error *err)
{
    struct slice rest = slice_of(list), item;
    if (regex_is_meant(rest)) /* whose commas are its own */
        return add_host(input, rest, err);
    while (slice_next(&rest, ',', &item)) {
        if (!add_host(input, item, err))
            return false;
    }
    return true;
}

static bool add_types(struct audit_input *input, const char *list, struct error *err)
{
    return audit_filter_add_types(&input->filter, list, err);
}

static bool add_decisions(struct audit_input *input, const char *list, struct error *err)
{
    return audit_filter_add_decisions(&input->filter, list, err);
}

static bool read_lists(struct audit_input *input, struct error *err)
{
    static const struct {
        const char *key, *flag;
        bool (*add)(struct audit_input *input, const char *list, struct error *err);
    } lists[] = {
        {"hosts", "--host", add_hosts},
        {"types", "--type", add_types},
        {"decisions", "--decision", add_decisions},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *values = json_object_get(input->call->request, lists[i].key);
        for (size_t j = 0; j < json_array_size(values); j++) {
            if (!lists[i].add(input, json_string_value(json_array_get(values, j)), err))
                return FAIL_PREFIX(err, "%s", lists[i].flag);
        }
    }
    return true;
}

static bool read_period(struct audit_input *input, struct error *err)
{
    struct audit_filter *filter = &input->filter;
    const char *since = text_of(input, "since"), *until = text_of(input, "until");
    int64_t now = clock_wall();
    if (since && !audit_filter_parse_time(slice_of(since), now, false, &filter->since, err))
        return FAIL_PREFIX(err, "--since");
    if (until && !audit_filter_parse_time(slice_of(until), now, true, &filter->until, err))
        return FAIL_PREFIX(err, "--until");
    return !since || !until || filter->since < filter->until ||
           FAIL_INVALID(err,
                        "--since %s is not before --until %s; give the earlier time to --since",
                        since, until);
}

static bool locate(struct audit_input *input, struct error *err)
{
    const char *given = text_of(input, "dir");
    if (given) {
        input->path = xstrdup(strcmp(given, "-") == 0 ? "/dev/stdin" : given);
        return true;
    }
    input->home = home_locate(invocation_text(input->call, "home"), err);
    input->path = input->home ? home_path(input->home, HOME_AUDIT) : NULL;
    return input->home != NULL;
}

bool audit_input_prepare(struct audit_input *input, struct invocation *call, struct error *err)
{
    input->call = call;
    input->filter.sandbox = text_of(input, "sandbox");
    input->filter.node = text_of(input, "node");
    input->filter.secret = text_of(input, "secret");
    return read_lists(input, err) && read_period(input, err) && locate(input, err);
}

static void report_damage(void *context, const char *path, uint64_t line, const char *cause)
{
    struct audit_input *input = context;
    struct console *console = input->call->console;
    if (++input->damaged > DAMAGE_REPORT_LIMIT)
        return;
    console_clear_progress(&input->progress_shown);
    if (line)
        console_note(console, "%s:%" PRIu64 ": %s", path, line, cause);
    else
        console_note(console, "%s: %s", path, cause);
    console_flush_notes(console);
}

bool audit_input_open(struct audit_input *input, struct error *err)
{
    const struct audit_reader_options options = {input->path, &input->filter, false, report_damage,
                                                 input};
    if (input->home && !owner_become(input->home, &input->identity, err))
        return false;
    if (isatty(STDERR_FILENO))
        progress_listen(console_show_progress, &input->progress_shown);
    input->reader = audit_reader_open(&options, err);
    if (!input->reader && err->code != ERROR_NOT_FOUND)
        return false;
    if (input->reader && audit_reader_file_count(input->reader))
        return true;
    if (text_of(input, "dir"))
        return FAIL_INVALID(err, "%s %s; name a folder of audit files (*.jsonl), or one file",
                            input->path, input->reader ? "holds no audit files" : "does not exist");
    console_note(input->call->console, "There are no audit files in %s", input->path);
    return true;
}

const struct audit_entry *audit_input_next(struct audit_input *input)
{
    const struct audit_entry *entry = input->reader ? audit_reader_next(input->reader) : NULL;
    if (!entry)
        console_clear_progress(&input->progress_shown);
    return entry;
}

struct audit_reader *audit_input_reread(const struct audit_input *input,
                                        const struct audit_filter *filter)
{
    const struct audit_reader_options options = {input->path, filter, false, audit_ignore_damage};
    struct stat info;
    struct error ignored;
    if (stat(input->path, &info) != 0 || !(S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
        return NULL;
    return audit_reader_open(&options, &ignored);
}

struct name_search {
    const char *kind;
    struct text_suggestion suggestion;
    char *nearest; /* owns the suggestion's */
    bool found;
};

static void offer_name(struct name_search *search, struct slice name)
{
    if (!search->suggestion.typed || search->found || !name.len)
        return;
    search->found = slice_equal(name, slice_of(search->suggestion.typed));
    char *candidate = xslicedup(name);
    text_suggest(&search->suggestion, candidate);
    if (search->suggestion.nearest == candidate) {
        free(search->nearest);
        search->nearest = candidate;
    } else {
        free(candidate);
    }
}

static bool is_missing(const struct name_search *search)
{
    return search->suggestion.typed && !search->found;
}

static void finish_search(struct name_search *search, struct console *console)
{
    if (is_missing(search) && search->nearest)
        console_note(console, "No record names the %s '%s'; did you mean '%s'?", search->kind,
                     search->suggestion.typed, search->nearest);
    else if (is_missing(search))
        console_note(console, "No record names the %s '%s'", search->kind,
                     search->suggestion.typed);
    free(search->nearest);
}

void audit_input_note_unknown_names(struct audit_input *input)
{
    const struct audit_filter all = {0};
    struct name_search sandbox = {"sandbox", {.typed = input->filter.sandbox}};
    struct name_search secret = {"secret", {.typed = input->filter.secret}};
    struct name_search node = {"node", {.typed = input->filter.node}};
    struct audit_reader *reader = audit_input_reread(input, &all);
    if (!reader)
        return;
    for (const struct audit_entry *entry;
         (is_missing(&sandbox) || is_missing(&secret) || is_missing(&node)) &&
         (entry = audit_reader_next(reader));) {
        offer_name(&sandbox, entry->sandbox);
        offer_name(&node, entry->hostname);
        for (size_t i = 0; i < entry->credential_count; i++)
            offer_name(&secret, entry->credentials[i].name);
    }
    audit_reader_close(reader);
    console_clear_progress(&input->progress_shown);
    finish_search(&sandbox, input->call->console);
    finish_search(&secret, input->call->console);
    finish_search(&node, input->call->console);
}

bool audit_input_flush(struct audit_input *input, struct error *err)
{
    struct console *console = input->call->console;
    if (console->width && buf_len(&console->out))
        console_clear_progress(&input->progress_shown);
    if (console_flush(console, err))
        return true;
    input->output_closed = errno == EPIPE;
    return input->output_closed;
}

void audit_input_close(struct audit_input *input)
{
    progress_listen(NULL, NULL);
    console_clear_progress(&input->progress_shown);
    if (input->damaged) {
        input->call->incomplete = true;
        console_note(input->call->console,
                     "Warning: %" PRIu64 " %s could not be read%s; the rest was", input->damaged,
                     input->damaged == 1 ? "line or file" : "lines or files",
                     input->damaged > DAMAGE_REPORT_LIMIT ? ", of which the first are listed" : "");
    }
    audit_reader_close(input->reader);
    owner_leave(&input->identity);
    free(input->home);
    free(input->hosts);
    free(input->path);
    input->reader = NULL;
    input->home = NULL;
    input->hosts = NULL;
    input->path = NULL;
}
