#include "cli/replay/logged.h"

#include <fnmatch.h>

#include "base/macros.h"
#include "base/text_file.h"
#include "cli/replay/json_fields.h"
#include "http/url.h"

#define LAST_YEAR 2200 /* nanoseconds since 1970 overflow in 2262 */
#define AS_NAME(name) SLICE(#name),

const char *line_fault(enum line_kind kind)
{
    static const char *const faults[LINE_KIND_COUNT] = {
        [LINE_UNKNOWN_FORMAT] = "it is not evenkeel's JSON, or the combined or common format",
        [LINE_CUT_SHORT] = "it is cut short",
        [LINE_BAD_TIME] = "its time is not like [25/Dec/2026:10:00:00 +0000], or in JSON like "
                          "2026-12-25T10:00:00Z",
        [LINE_BROKEN_JSON] = "it is not one whole JSON object",
        [LINE_FOREIGN_JSON] = "it is JSON, but has neither \"listener\" nor \"method\" and "
                              "\"target\"",
        [LINE_HAS_NUL] = "it holds a NUL byte, as an archive, " UNREAD_ENCODINGS " does",
        [LINE_TOO_LONG] = "it is longer than 256 KiB",
    };
    return faults[kind];
}

bool logged_read_time(struct logged *logged, struct slice text, const char *format)
{
    char copy[64] = "";
    if (text.length >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.length);
    struct tm parts = {0};
    const char *rest = strptime(copy, format, &parts);
    if (!rest || parts.tm_year <= 70 || parts.tm_year > LAST_YEAR - 1900)
        return false;

    nanos fraction = 0;
    logged->has_whole_second = *rest != '.';
    if (*rest == '.') {
        for (nanos unit = SECOND / 10; *++rest >= '0' && *rest <= '9'; unit /= 10)
            fraction += (*rest - '0') * unit;
    }
    struct tm zone = {0};
    if (*rest != '\0' && (!(rest = strptime(rest, "%z", &zone)) || *rest != '\0'))
        return false;
    logged->time = (timegm(&parts) - zone.tm_gmtoff) * SECOND + fraction;
    return true;
}

void logged_read_client(struct logged *logged, struct slice text)
{
    struct slice address = slice_split(&text, '%'); /* a link-local address names its interface */
    struct ip ip;
    bool is_address = ip_parse(address, &ip);
    logged->client = is_address ? ip : (struct ip){0};
    logged->has_client = is_address || slice_is(address, "-") || slice_is(address, "unix:");
}

/* The members that are not texts of the request. */
struct json_line {
    struct slice time;
    struct slice client;
    struct slice wrapped; /* a line that Docker or journalctl has put into JSON */
    bool has_level;
};

static void read_member(struct slice name, struct slice value, struct logged *logged,
                        struct json_line *line)
{
    static const struct slice names[] = {LOGGED_TEXTS(AS_NAME)};
    for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++) {
        if (name.length == names[i].length && slice_equal(name, names[i])) {
            logged->texts[i] = value;
            return;
        }
    }
    uint64_t number;
    if (slice_is(name, "time"))
        line->time = value;
    else if (slice_is(name, "client"))
        line->client = value;
    else if (slice_is(name, "status") && slice_to_number(value, &number) && number < 1000)
        logged->status = number;
    else if (slice_is(name, "bytes_in") && slice_to_number(value, &number))
        logged->bytes_in = number;
    else if (slice_is(name, "log") || slice_is(name, "MESSAGE"))
        line->wrapped = value;
    else if (slice_is(name, "level"))
        line->has_level = true;
}

static enum line_kind parse_json(struct slice text, struct arena *arena, struct logged *logged,
                                 struct slice *wrapped)
{
    struct json_line line = {0};
    struct json_fields fields = {text, .arena = arena};
    for (struct slice name, value; json_fields_next(&fields, &name, &value);)
        read_member(name, value, logged, &line);
    if (!fields.is_complete || fields.rest.length > 0)
        return LINE_BROKEN_JSON;

    if (logged->listener.length == 0 &&
        (logged->method.length == 0 || logged->target.length == 0)) {
        *wrapped = line.wrapped;
        return line.has_level || line.wrapped.data ? LINE_OTHER : LINE_FOREIGN_JSON;
    }
    if (line.time.length > 0 && !logged_read_time(logged, line.time, "%Y-%m-%dT%H:%M:%S") &&
        !logged_read_time(logged, line.time, "%Y-%m-%d %H:%M:%S"))
        return LINE_BAD_TIME;
    logged->is_own = logged->listener.length > 0 && logged->reason.length > 0;
    logged->has_host = logged->is_own || logged->host.length > 0;
    logged->has_agent = logged->is_own || logged->user_agent.length > 0;
    logged->has_client = logged->is_own;
    if (line.client.length > 0)
        logged_read_client(logged, line.client);
    return LINE_LOGGED;
}

/* Whether the line is from the own log of evenkeel, nginx, Apache, systemd or journalctl. */
static bool is_message(struct slice line)
{
#define STAMP "*[0-9]T[0-9][0-9]:[0-9][0-9]:[0-9][0-9].[0-9][0-9][0-9]Z "
    static const char *const patterns[] = {
        STAMP "debug *",
        STAMP "info *",
        STAMP "warning *",
        STAMP "error *",
        "*[0-9]/[0-9][0-9]/[0-9][0-9] ??:??:?? \\[*] *#*: *",
        "*\\[??? ??? ?? ??:??:??*] \\[*:*] *",
        "* systemd\\[*]: *",
        "-- * --",
        "==> * <==",
    };
    char start[256] = "";
    memcpy(start, line.data, MIN(line.length, sizeof start - 1));
    for (size_t i = 0; i < LENGTH_OF(patterns); i++) {
        if (fnmatch(patterns[i], start, 0) == 0)
            return true;
    }
    return false;
}

/* What comes first decides the format, since a client can put the other into a header. A client
 * can put no bare quote into the combined format before the request. */
static enum line_kind parse_unwrapped(struct slice line, struct arena *arena, struct logged *logged,
                                      struct slice *wrapped)
{
    *logged = (struct logged){0};
    for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++)
        logged->texts[i] = (struct slice)SLICE("");
    if (line.length > 0 && (line.data[0] & 0x80 || line.data[line.length - 1] & 0x80))
        line = text_file_trim(line);
    line = slice_trim(line);
    if (line.length == 0)
        return LINE_OTHER;
    if (memchr(line.data, '\0', line.length))
        return LINE_HAS_NUL;

    const char *object = line.data[0] == '{' ? line.data : memmem(line.data, line.length, "{\"", 2);
    const char *time_end =
        memmem(line.data, object ? (size_t)(object - line.data) : line.length, "] \"", 3);
    enum line_kind kind = LINE_UNKNOWN_FORMAT;
    if (time_end)
        kind = logged_parse_combined(line, time_end, arena, logged);
    else if (object)
        kind = parse_json(slice_from(line, object - line.data), arena, logged, wrapped);
    return kind > LINE_OTHER && is_message(line) ? LINE_OTHER : kind;
}

/* A proxy is sent a whole URL, whose host replaces the Host field. */
static void split_absolute_target(struct logged *logged, struct arena *arena)
{
    struct url url;
    if (slice_starts_with(logged->target, "/") || !url_split(logged->target, &url))
        return;
    const char *at = memrchr(url.authority.data, '@', url.authority.length);
    logged->host = slice_from(url.authority, at ? at + 1 - url.authority.data : 0);
    logged->has_host = true;
    logged->has_virtual_host = false;
    logged->target =
        slice_starts_with(url.target, "/") ? url.target : ARENA_JOIN(arena, SLICE("/"), url.target);
}

enum line_kind logged_parse(struct slice line, struct arena *arena, struct logged *logged)
{
    struct slice wrapped = {0};
    enum line_kind kind = parse_unwrapped(line, arena, logged, &wrapped);
    if (wrapped.length > 0)
        kind = parse_unwrapped(wrapped, arena, logged, &wrapped);
    if (kind != LINE_LOGGED)
        return kind;
    if (logged->method.length == 0)
        return logged->is_own && logged->status == 0 ? LINE_LOGGED : LINE_NO_REQUEST;
    split_absolute_target(logged, arena);
    return logged->target.length > 0 ? LINE_LOGGED : LINE_NO_REQUEST;
}
