#include "policyctl/report/wording.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/json.h"

const struct figure_wording figure_wordings[FIGURE_COUNT] = {
    [FIGURE_CONNECTIONS] = {"connections", "Connections", "CONNECTIONS"},
    [FIGURE_FAILED] = {"failed", "Failed", "FAILED"},
    [FIGURE_REQUESTS] = {"requests", "Requests", "REQUESTS"},
    [FIGURE_DNS_QUERIES] = {"dns_queries", "DNS queries", "DNS"},
    [FIGURE_DENIALS] = {"denials", "Denied", "DENIED"},
    [FIGURE_OBSERVED] = {"observed", "Would deny", "WOULD DENY"},
    [FIGURE_BYTES_SENT] = {"bytes_sent", "Sent", "SENT", true},
    [FIGURE_BYTES_RECEIVED] = {"bytes_received", "Received", "RECEIVED", true},
    [FIGURE_INJECTED] = {"injected", "Injected", "INJECTED"},
    [FIGURE_NOT_INJECTED] = {"not_injected", "Not injected", "NOT INJECTED"},
    [FIGURE_SCRUBBED] = {"scrubbed", "Masked", "MASKED"},
};

char *wording_count(uint64_t count, char out[WORDING_SIZE])
{
    char digits[WORDING_SIZE], *next = out;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    *next = '\0';
    return out;
}

char *wording_figure(const struct figures *figures, enum figure figure, char out[WORDING_SIZE])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (figures->unknown & FIGURE_BIT(figure))
        return memcpy(out, "-", sizeof "-");
    if (!figure_wordings[figure].is_bytes)
        return wording_count(figures->of[figure], out);
    double size = (double)figures->of[figure];
    size_t unit = 0;
    for (; size >= 1023.95; unit++)
        size /= 1024;
    (void)snprintf(out, WORDING_SIZE, "%.*f %s", unit ? 1 : 0, size, units[unit]);
    return out;
}

char *wording_time(int64_t time, enum time_style style, char out[WORDING_SIZE])
{
    struct tm at = {0};
    gmtime_r(&(time_t){time / SECOND}, &at);
    const char *month = &"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * (size_t)at.tm_mon];
    int used = 0;
    if (style >= TIME_DAY)
        used += snprintf(out, WORDING_SIZE, "%d %.3s", at.tm_mday, month);
    if (style == TIME_DATE || style == TIME_FULL)
        used += snprintf(out + used, WORDING_SIZE - (size_t)used, " %d%s", at.tm_year + 1900,
                         style == TIME_FULL ? "," : "");
    if (style != TIME_DAY && style != TIME_DATE)
        used += snprintf(out + used, WORDING_SIZE - (size_t)used, "%s%02d:%02d", used ? " " : "",
                         at.tm_hour, at.tm_min);
    if (style == TIME_SECONDS)
        (void)snprintf(out + used, WORDING_SIZE - (size_t)used, ":%02d", at.tm_sec);
    return out;
}

char *wording_span(int64_t span, char out[WORDING_SIZE])
{
    static const struct {
        int64_t length;
        const char *name;
    } units[] = {{DAY, "day"}, {HOUR, "hour"}, {MINUTE, "minute"}, {SECOND, "second"}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && span < units[i].length)
        i++;
    if (span == units[i].length)
        (void)snprintf(out, WORDING_SIZE, "%s", units[i].name);
    else
        (void)snprintf(out, WORDING_SIZE, "%" PRId64 " %ss", span / units[i].length, units[i].name);
    return out;
}

json_t *wording_caveats(const struct summary *summary, uint64_t damaged, bool folded)
{
    const struct {
        uint64_t count;
        const char *what;
    } gaps[] = {
        {damaged, "Damaged lines or files, which are in no figure"},
        {summary->lost, "Records that the proxy could not write, which are in no figure"},
        {summary->mixed, "Denials in a flood, recorded without their destination or rule"},
    };
    json_t *caveats = xcheck(json_array());
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        if (gaps[i].count)
            json_array_append_new(caveats,
                                  json_sprintf("%s: %s.", gaps[i].what, COUNT_TEXT(gaps[i].count)));
    }
    if (summary->pruned)
        json_array_append_new(
            caveats,
            json_string("Audit files were pruned, so the start of this period is in no figure."));
    if (folded)
        json_array_append_new(
            caveats, json_string("There were too many rows to keep, so the lightest were folded "
                                 "into (others). Totals are exact; a row may read too low."));
    return caveats;
}
