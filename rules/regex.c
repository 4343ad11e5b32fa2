#include "rules/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>

#include "common/alloc.h"
#include "common/text.h"

enum {
    MATCH_LIMIT = 200000, /* lets `.*` give back the longest path byte by byte */
    HEAP_LIMIT_KIB = 1024,
};

/* A dot must match a newline too, or an encoded one in a path would slip past a deny's `.*`. */
#define OPTIONS                                                                                    \
    (PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_UTF |  \
     PCRE2_NEVER_UCP)

static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static pthread_key_t match_data_key;
static pcre2_match_context *limits;

static void free_match_data(void *data)
{
    pcre2_match_data_free(data);
}

static void prepare(void)
{
    int result = pthread_key_create(&match_data_key, free_match_data);
    INVARIANT(result == 0);
    limits = xcheck(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(limits, MATCH_LIMIT);
    pcre2_set_heap_limit(limits, HEAP_LIMIT_KIB);
}

struct regex *regex_compile(struct slice text, bool ignore_case, struct error *err)
{
    struct slice pattern = slice_skip(text, strlen(REGEX_PREFIX));
    if (pattern.len == 0 || slice_has_control(pattern)) {
        error_set(err, ERROR_INVALID, "'%s' is not a valid regular expression: %s", SHOWN(text),
                  pattern.len ? "it has a control character; write that like \\x09"
                              : "it is empty; write a pattern after 're:'");
        return NULL;
    }
    pthread_once(&prepared, prepare);
    int cause;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.ptr, pattern.len,
                      OPTIONS | (ignore_case ? PCRE2_CASELESS : 0), &cause, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[256] = "";
        pcre2_get_error_message(cause, message, sizeof message);
        error_set(err, ERROR_INVALID,
                  "'%s' is not a valid regular expression: %s, at offset %zu of the pattern; write "
                  "it in PCRE2's syntax, with '\\' before a literal special character",
                  SHOWN(text), (const char *)message, offset);
    }
    return (struct regex *)code;
}

bool regex_check(struct slice text, struct error *err)
{
    struct regex *regex = regex_compile(text, true, err);
    bool valid = regex != NULL;
    regex_free(regex);
    return valid;
}

void regex_free(struct regex *regex)
{
    pcre2_code_free((pcre2_code *)regex);
}

static pcre2_match_data *thread_match_data(void)
{
    pcre2_match_data *data = pthread_getspecific(match_data_key);
    if (data)
        return data;
    data = pcre2_match_data_create(1, NULL);
    if (pthread_setspecific(match_data_key, data) == 0)
        return data;
    pcre2_match_data_free(data);
    return NULL;
}

enum match regex_match(const struct regex *regex, struct slice subject)
{
    pcre2_match_data *data = thread_match_data();
    if (!data)
        return MATCH_FAILED;
    int result = pcre2_match((const pcre2_code *)regex, (PCRE2_SPTR)subject.ptr, subject.len, 0, 0,
                             data, limits);
    if (result == PCRE2_ERROR_NOMATCH)
        return MATCH_NO;
    return result < 0 ? MATCH_FAILED : MATCH_YES;
}
