#include "observe/log_entry.h"

#include "base/json.h"

#define AS_NAME(name) #name,

/* The timestamp is cached, since consecutive entries usually fall in the same second. */
static const char *stamp_for(struct log_formatter *formatter, nanos wall_time, const char *form)
{
    time_t second = wall_time / SECOND;
    struct tm utc;
    if (second != formatter->stamped_second && gmtime_r(&second, &utc))
        strftime(formatter->stamp, sizeof formatter->stamp, form, &utc);
    formatter->stamped_second = second;
    return formatter->stamp;
}

static void put_milliseconds(struct json_writer *json, const char *key, nanos span)
{
    if (span != NOT_REACHED)
        json_put_thousandths(json, key, span / MICROSECOND);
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

static void put_timing(struct json_writer *json, const struct log_entry *entry)
{
    struct log_timing timing = log_entry_timing(entry);
    json_open(json, "timing", '{');
    put_milliseconds(json, "upload_ms", timing.upload);
    put_milliseconds(json, "queue_ms", timing.queue);
    put_milliseconds(json, "connect_ms", timing.connect);
    put_milliseconds(json, "first_byte_ms", timing.first_byte);
    put_milliseconds(json, "transfer_ms", timing.transfer);
    json_close(json, '}');
}

static void put_tries(struct json_writer *json, const struct log_entry *entry)
{
    json_open(json, "attempts", '[');
    ARRAY_EACH (try, entry->tries) {
        json_open(json, NULL, '{');
        json_put_slice(json, "pool", try->pool);
        json_put_slice(json, "backend", try->backend);
        json_put_string(json, "result", try_result(try));
        if (try->status != 0)
            json_put_count(json, "status", try->status);
        if (try->error.length > 0)
            json_put_slice(json, "error", try->error);
        if (try->is_hedge)
            json_put_flag(json, "hedge", true);
        put_milliseconds(json, "start_ms", try->started_at - entry->numbers.started_at);
        put_milliseconds(json, "total_ms", try->ended_at - try->started_at);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void as_json(struct log_formatter *formatter, const struct log_entry *entry,
                    struct text *out)
{
    static const char *const names[] = {ENTRY_TEXTS(AS_NAME)};
    const struct log_entry_numbers *numbers = &entry->numbers;
    nanos wall_time = numbers->started_at + formatter->wall_clock_offset;
    text_add_string(out, "{\"time\":\"");
    text_add_string(out, stamp_for(formatter, wall_time, "%Y-%m-%dT%H:%M:%S."));
    text_add_number(out, wall_time % SECOND / MILLISECOND, 10, 3);
    text_add_string(out, "Z\"");

    struct json_writer json = {.out = out, .needs_comma = true};
    if (ip_is_known(&numbers->client))
        json_put_string(&json, "client", ip_format(&numbers->client).string);
    if (numbers->client_port != 0)
        json_put_count(&json, "client_port", numbers->client_port);
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) {
        if (entry->texts[i].length > 0)
            json_put_slice(&json, names[i], entry->texts[i]);
    }
    if (numbers->status != 0)
        json_put_count(&json, "status", numbers->status);
    json_put_count(&json, "tries", numbers->tries);
    json_put_count(&json, "bytes_in", numbers->bytes_in);
    json_put_count(&json, "bytes_out", numbers->bytes_out);
    put_milliseconds(&json, "connect_ms", numbers->until_connected);
    put_milliseconds(&json, "response_ms", numbers->until_response);
    put_milliseconds(&json, "total_ms", numbers->until_end);
    put_timing(&json, entry);
    if (entry->tries.count > 0)
        put_tries(&json, entry);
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
    add_word(out, " - ", entry->application);
    text_add_string(out, stamp_for(formatter, numbers->started_at + formatter->wall_clock_offset,
                                   " [%d/%b/%Y:%T +0000"));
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
