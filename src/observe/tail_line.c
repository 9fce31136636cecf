#include "observe/tail_line.h"

/* A part of the time that is shorter than this would be shown as 0.0ms. */
#define MIN_SHOWN_TIME (50 * MICROSECOND)

static void add_duration(struct text *out, nanos duration)
{
    if (duration < 10 * SECOND)
        text_printf(out, "%.1fms", to_seconds(duration) * 1e3);
    else
        text_printf(out, "%.1fs", to_seconds(duration));
}

static void add_text(struct text *out, const char *before, struct slice text)
{
    if (text.length == 0)
        return;
    text_add_string(out, before);
    text_add_printable(out, text);
}

static void add_request(struct text *out, const struct log_entry *entry, nanos wall_clock_offset)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    struct timestamp stamp = timestamp_of(numbers->started_at + wall_clock_offset);
    text_printf(out, "%s ", stamp.string + sizeof "2000-01-01");
    if (numbers->status != 0)
        text_printf(out, "%u ", numbers->status);
    else
        text_add_string(out, "- ");
    add_duration(out, numbers->until_end);
    text_printf(out, " %s",
                ip_is_known(&numbers->client) ? ip_format(&numbers->client).string : "-");
    add_text(out, " ", entry->method);
    add_text(out, " ", entry->host);
    bool follows_host = entry->host.length > 0 && slice_starts_with(entry->target, "/");
    add_text(out, follows_host ? "" : " ", entry->target);
}

static void add_timing(struct text *out, const struct log_entry *entry)
{
    struct log_timing timing = log_entry_timing(entry);
    const struct {
        const char *label;
        nanos time;
    } parts[] = {
        {" upload=", timing.upload},     {" queue=", timing.queue},
        {" connect=", timing.connect},   {" first_byte=", timing.first_byte},
        {" transfer=", timing.transfer},
    };
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        if (parts[i].time >= MIN_SHOWN_TIME) {
            text_add_string(out, parts[i].label);
            add_duration(out, parts[i].time);
        }
    }
}

static void add_try(struct text *out, const struct try_record *try)
{
    add_text(out, try->is_hedge ? " [hedge " : " [", try->pool);
    add_text(out, "/", try->backend);
    text_printf(out, " %s ", try_result(try));
    if (try->status != 0)
        text_printf(out, "%u ", try->status);
    add_duration(out, try->ended_at - try->started_at);
    add_text(out, ": ", try->error);
    text_add_string(out, "]");
}

void tail_line_add(struct text *out, const struct log_entry *entry, nanos wall_clock_offset)
{
    add_request(out, entry, wall_clock_offset);
    add_text(out, " listener=", entry->listener);
    add_text(out, " route=", entry->route);
    add_text(out, " reason=", entry->reason);
    add_text(out, " limit=", entry->limit);
    add_text(out, " grpc_status=", entry->grpc_status);
    add_text(out, " cache=", entry->cache);
    if (entry->tries.count == 0)
        add_text(out, " pool=", entry->pool);
    add_timing(out, entry);
    bool shows_detail = false;
    ARRAY_EACH (try, entry->tries) {
        add_try(out, try);
        shows_detail |= slice_equal(try->error, entry->detail);
    }
    if (!shows_detail)
        add_text(out, " detail=", entry->detail);
    text_add_string(out, "\n");
}
