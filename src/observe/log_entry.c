#include "observe/log_entry.h"

#include <ctype.h>

#include "base/json.h"
#include "io/tls/tls.h"

#define LIST_SEPARATOR ", "

/* Each form of a time is cached, since consecutive entries usually fall in the same second. */
static void add_time(struct log_formatter *formatter, enum stamp_form form, nanos wall_time,
                     struct text *out)
{
    static const char *const patterns[] = {
        [STAMP_UTC] = "%Y-%m-%dT%T.",
        [STAMP_COMBINED] = "%d/%b/%Y:%T +0000",
        [STAMP_LOCAL] = "%d/%b/%Y:%T %z",
        [STAMP_ISO8601] = "%Y-%m-%dT%T%z",
    };
    struct stamp *stamp = &formatter->stamps[form];
    time_t second = wall_time / SECOND;
    struct tm parts;
    if ((stamp->length == 0 || second != stamp->second) &&
        (form >= STAMP_LOCAL ? localtime_r : gmtime_r)(&second, &parts)) {
        stamp->second = second;
        stamp->length = strftime(stamp->string, sizeof stamp->string, patterns[form], &parts);
    }
    size_t minutes = form == STAMP_ISO8601 ? MIN(stamp->length, 2) : 0; /* of the offset */
    text_add(out, (struct slice){stamp->string, stamp->length - minutes});
    if (form == STAMP_ISO8601) {
        text_add_string(out, ":");
        text_add(out, (struct slice){stamp->string + stamp->length - minutes, minutes});
    } else if (form == STAMP_UTC) {
        text_add_number(out, wall_time % SECOND / MILLISECOND, 10, 3);
        text_add_string(out, "Z");
    }
}

/* Adds a span in `unit`, which is SECOND or MILLISECOND, with three decimals. */
static void add_span(nanos span, nanos unit, struct text *out)
{
    if (span != NOT_REACHED)
        text_add_thousandths(out, unit == SECOND ? span / MILLISECOND : span / MICROSECOND);
}

static void add_unless_zero(uint64_t number, struct text *out)
{
    if (number != 0)
        text_add_number(out, number, 10, 0);
}

struct log_timing log_entry_timing(const struct log_entry *entry)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    bool is_http = entry->method.length > 0;
    nanos until_transfer = is_http ? numbers->until_response : numbers->until_connected;
    if (until_transfer == NOT_REACHED)
        until_transfer = numbers->until_end;
    struct try_times tries = try_list_times(entry->tries, numbers->started_at + until_transfer);
    nanos upload = numbers->buffering_time + tries.upload;
    return (struct log_timing){
        .upload = upload,
        .queue = MAX(0, until_transfer - upload - tries.connect - tries.first_byte),
        .connect = tries.connect,
        .first_byte = tries.first_byte,
        .transfer = MAX(0, numbers->until_end - until_transfer),
    };
}

static nanos timing_part(const struct log_timing *timing, enum log_field field)
{
    switch (field) {
    case LOG_FIELD_UPLOAD_PART:
        return timing->upload;
    case LOG_FIELD_QUEUE_PART:
        return timing->queue;
    case LOG_FIELD_CONNECT_PART:
        return timing->connect;
    case LOG_FIELD_FIRST_BYTE_PART:
        return timing->first_byte;
    default:
        return timing->transfer;
    }
}

static nanos since_start(const struct try_record *try, nanos moment)
{
    return moment != 0 ? moment - try->started_at : NOT_REACHED;
}

/* Returns a field of a try that is text. Any other is added to `out`. */
static struct slice read_try_field(const struct log_entry *entry, const struct try_record *try,
                                   enum log_field field, struct text *out)
{
    switch (field) {
    case LOG_FIELD_TRY_POOL:
        return try->pool;
    case LOG_FIELD_TRY_BACKEND:
        return try->backend;
    case LOG_FIELD_TRY_ADDRESS:
        return try->address;
    case LOG_FIELD_TRY_RESULT:
        return slice_of(try_result(try));
    case LOG_FIELD_TRY_ERROR:
        return try->error;
    case LOG_FIELD_TRY_STATUS:
        add_unless_zero(try->status, out);
        break;
    case LOG_FIELD_TRY_HEDGE:
        text_add_string(out, try->is_hedge ? "true" : "");
        break;
    case LOG_FIELD_TRY_START_MS:
        add_span(try->started_at - entry->numbers.started_at, MILLISECOND, out);
        break;
    case LOG_FIELD_TRY_TOTAL_MS:
        add_span(try->ended_at - try->started_at, MILLISECOND, out);
        break;
    case LOG_FIELD_TRY_CONNECT_SECONDS:
        add_span(since_start(try, try->connected_at), SECOND, out);
        break;
    case LOG_FIELD_TRY_RESPONSE_SECONDS:
        add_span(since_start(try, try->answered_at), SECOND, out);
        break;
    default:
        add_span(try->ended_at - try->started_at, SECOND, out);
    }
    return slice_of("");
}

/* Lists a field of every try as nginx does, with a dash for a try that lacks it. */
static void add_try_list(const struct log_entry *entry, enum log_field field, struct text *out)
{
    ARRAY_EACH (try, entry->tries) {
        if (try > entry->tries.items)
            text_add_string(out, LIST_SEPARATOR);
        size_t start = out->length;
        text_add(out, read_try_field(entry, try, field, out));
        if (out->length == start && entry->tries.count > 1)
            text_add_string(out, "-");
    }
}

/* Writes the key of a field, and returns where its value starts. */
static size_t begin_member(struct json_writer *json, enum log_field field)
{
    struct slice key = log_fields[field].json_key;
    text_add(json->out, json->needs_comma ? key : slice_from(key, strlen(",")));
    return json->out->length;
}

/* Completes a member whose value is either `text` or has been written from `start` on. A member
 * with no value is taken back. */
static void end_member(struct json_writer *json, enum log_field field, size_t start,
                       struct slice text)
{
    if (text.length > 0)
        json_put_slice(&(struct json_writer){.out = json->out}, NULL, text);
    if (json->out->length > start)
        json->needs_comma = true;
    else if (!json->out->failed)
        text_truncate(json->out, start - log_fields[field].json_key.length + !json->needs_comma);
}

static void add_timing(const struct log_entry *entry, struct text *out)
{
    struct log_timing timing = log_entry_timing(entry);
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    for (enum log_field field = LOG_FIELD_FIRST_PART; field <= LOG_FIELD_LAST_PART; field++) {
        size_t start = begin_member(&json, field);
        add_span(timing_part(&timing, field), MILLISECOND, out);
        end_member(&json, field, start, slice_of(""));
    }
    json_close(&json, '}');
}

static void add_tries(const struct log_entry *entry, struct text *out)
{
    if (entry->tries.count == 0)
        return;
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '[');
    ARRAY_EACH (try, entry->tries) {
        json_open(&json, NULL, '{');
        for (enum log_field field = LOG_FIELD_FIRST_OF_TRY; field <= LOG_FIELD_LAST_IN_ATTEMPTS;
             field++) {
            size_t start = begin_member(&json, field);
            end_member(&json, field, start, read_try_field(entry, try, field, out));
        }
        json_close(&json, '}');
    }
    json_close(&json, ']');
}

/* The cache's result in the words of nginx. */
static void add_cache_status(struct slice result, struct text *out)
{
    if (slice_is(result, "collapsed"))
        result = slice_of("hit");
    else if (slice_is(result, "pass"))
        result = slice_of("bypass");
    for (size_t i = 0; i < result.length; i++)
        text_add_repeated(out, (char)toupper((unsigned char)result.data[i]), 1);
}

void log_entry_add_request_line(const struct log_entry *entry, struct slice target,
                                struct text *out)
{
    if (entry->method.length == 0)
        return;
    text_add(out, entry->method);
    text_add_string(out, " ");
    text_add(out, target);
    text_add_string(out, " ");
    text_add(out, entry->protocol);
}

/* For the fields that only a template can name. */
static void add_template_field(struct log_formatter *formatter, const struct log_entry *entry,
                               enum log_field field, struct text *out)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    nanos ended_at = numbers->started_at + numbers->until_end + formatter->wall_clock_offset;
    switch (field) {
    case LOG_FIELD_TIME_LOCAL:
        add_time(formatter, STAMP_LOCAL, ended_at, out);
        break;
    case LOG_FIELD_TIME_ISO8601:
        add_time(formatter, STAMP_ISO8601, ended_at, out);
        break;
    case LOG_FIELD_TIME_UNIX:
        add_span(ended_at, SECOND, out);
        break;
    case LOG_FIELD_REQUEST_LINE:
        log_entry_add_request_line(entry, entry->target, out);
        break;
    case LOG_FIELD_BODY_BYTES_OUT:
        text_add_number(out, numbers->body_bytes_out, 10, 0);
        break;
    case LOG_FIELD_TOTAL_SECONDS:
        add_span(numbers->until_end, SECOND, out);
        break;
    case LOG_FIELD_CACHE_STATUS:
        add_cache_status(entry->cache, out);
        break;
    case LOG_FIELD_TLS_CIPHER:
        text_add(out, tls_cipher(entry->sources ? entry->sources->tls : NULL));
        break;
    default:
        break;
    }
}

void log_entry_add_field(struct log_formatter *formatter, const struct log_entry *entry,
                         enum log_field field, struct text *out)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    struct log_timing timing;
    switch (field) {
    case LOG_FIELD_TIME:
        add_time(formatter, STAMP_UTC, numbers->started_at + formatter->wall_clock_offset, out);
        break;
    case LOG_FIELD_CLIENT:
        if (ip_is_known(&numbers->client))
            text_add_string(out, ip_format(&numbers->client).string);
        break;
    case LOG_FIELD_CLIENT_PORT:
        add_unless_zero(numbers->client_port, out);
        break;
    case LOG_FIELD_FIRST_TEXT ... LOG_FIELD_LAST_TEXT:
        text_add(out, entry->texts[field - LOG_FIELD_FIRST_TEXT]);
        break;
    case LOG_FIELD_STATUS:
        add_unless_zero(numbers->status, out);
        break;
    case LOG_FIELD_TRIES:
        text_add_number(out, numbers->tries, 10, 0);
        break;
    case LOG_FIELD_BYTES_IN:
        text_add_number(out, numbers->bytes_in, 10, 0);
        break;
    case LOG_FIELD_BYTES_OUT:
        text_add_number(out, numbers->bytes_out, 10, 0);
        break;
    case LOG_FIELD_CONNECT_MS:
        add_span(numbers->until_connected, MILLISECOND, out);
        break;
    case LOG_FIELD_RESPONSE_MS:
        add_span(numbers->until_response, MILLISECOND, out);
        break;
    case LOG_FIELD_TOTAL_MS:
        add_span(numbers->until_end, MILLISECOND, out);
        break;
    case LOG_FIELD_TIMING:
        add_timing(entry, out);
        break;
    case LOG_FIELD_ATTEMPTS:
        add_tries(entry, out);
        break;
    case LOG_FIELD_FIRST_PART ... LOG_FIELD_LAST_PART:
        timing = log_entry_timing(entry);
        add_span(timing_part(&timing, field), MILLISECOND, out);
        break;
    case LOG_FIELD_FIRST_OF_TRY ... LOG_FIELD_LAST_OF_TRY:
        add_try_list(entry, field, out);
        break;
    default:
        add_template_field(formatter, entry, field, out);
    }
}

static void as_json(struct log_formatter *formatter, const struct log_entry *entry,
                    struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    for (enum log_field field = 0; field <= LOG_FIELD_LAST_IN_JSON; field++) {
        if (log_field_is_entry_text(field)) {
            struct slice text = entry->texts[field - LOG_FIELD_FIRST_TEXT];
            if (text.length > 0)
                end_member(&json, field, begin_member(&json, field), text);
            continue;
        }
        if (field == LOG_FIELD_CLIENT && !ip_is_known(&entry->numbers.client))
            continue;
        const char *quote = log_fields[field].type == LOG_PLAIN_TEXT ? "\"" : "";
        size_t start = begin_member(&json, field);
        text_add_string(out, quote);
        log_entry_add_field(formatter, entry, field, out);
        text_add_string(out, quote);
        end_member(&json, field, start, slice_of(""));
    }
    text_add_string(out, "}\n");
}

/* Escapes as Apache and nginx do, since parsers split this format at quotes and spaces. */
static void add_escaped(struct text *out, struct slice text, char lowest)
{
    if (text.length == 0)
        text_add_string(out, "-");
    while (text.length > 0) {
        size_t plain = 0;
        while (plain < text.length && (unsigned char)text.data[plain] >= lowest &&
               (unsigned char)text.data[plain] < 0x7f && text.data[plain] != '"' &&
               text.data[plain] != '\\')
            plain++;
        text_add(out, (struct slice){text.data, plain});
        if (plain < text.length) {
            text_add_string(out, "\\x");
            text_add_number(out, (unsigned char)text.data[plain++], 16, 2);
        }
        text = slice_from(text, plain);
    }
}

static void add_word(struct text *out, const char *before, struct slice word)
{
    text_add_string(out, before);
    add_escaped(out, word, '!');
}

static void add_quoted(struct text *out, struct slice text)
{
    text_add_string(out, " \"");
    add_escaped(out, text, ' ');
    text_add_string(out, "\"");
}

static void add_milliseconds(struct text *out, const char *before, nanos span)
{
    text_add_string(out, before);
    if (span == NOT_REACHED)
        text_add_string(out, "-");
    else
        text_add_number(out, span / MILLISECOND, 10, 0);
}

static void as_combined(struct log_formatter *formatter, const struct log_entry *entry,
                        struct text *out)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    text_add_string(out, ip_is_known(&numbers->client) ? ip_format(&numbers->client).string : "-");
    add_word(out, " - ", entry->application.length > 0 ? entry->application : entry->user);
    text_add_string(out, " [");
    add_time(formatter, STAMP_COMBINED, numbers->started_at + formatter->wall_clock_offset, out);
    add_word(out, "] \"", entry->method);
    if (entry->method.length > 0) {
        add_word(out, " ", entry->target);
        add_word(out, " ", entry->protocol);
    }
    text_add_string(out, "\" ");
    text_add_number(out, numbers->status, 10, 3);
    text_add_string(out, " ");
    text_add_number(out, numbers->body_bytes_out, 10, 0);
    add_quoted(out, entry->referer);
    add_quoted(out, entry->user_agent);

    add_word(out, " listener=", entry->listener);
    add_word(out, " route=", entry->route);
    add_word(out, " pool=", entry->pool);
    add_word(out, " backend=", entry->backend);
    text_add_string(out, " tries=");
    text_add_number(out, numbers->tries, 10, 0);
    add_milliseconds(out, " connect_ms=", numbers->until_connected);
    add_milliseconds(out, " response_ms=", numbers->until_response);
    add_milliseconds(out, " total_ms=", numbers->until_end);
    add_word(out, " ended_by=", entry->ended_by);
    add_word(out, " reason=", entry->reason);
    add_word(out, " request_id=", entry->request_id);
    if (entry->priority.length > 0)
        add_word(out, " priority=", entry->priority);
    if (entry->limit.length > 0)
        add_word(out, " limit=", entry->limit);
    if (entry->trace_id.length > 0)
        add_word(out, " trace_id=", entry->trace_id);
    if (entry->detail.length > 0) {
        text_add_string(out, " detail=\"");
        add_escaped(out, entry->detail, ' ');
        text_add_string(out, "\"");
    }
    text_add_string(out, "\n");
}

void log_entry_format(struct log_formatter *formatter, const struct log_entry *entry,
                      struct text *out)
{
    if (formatter->format == FORMAT_JSON)
        as_json(formatter, entry, out);
    else
        as_combined(formatter, entry, out);
}
