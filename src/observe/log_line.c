#include "observe/log_line.h"

#include "base/block_scan.h"
#include "base/json.h"
#include "base/scan.h"
#include "http/url.h"
#include "io/tls/tls.h"
#include "observe/entry_queue.h"

/* A longer number may not survive a reader's floating point. */
#define MAX_JSON_DIGITS 15

/* The line that is being written. */
struct line {
    struct log_line_writer *writer;
    const struct log_template *template;
    const struct log_entry *entry;
    const struct log_sources *sources;
    struct slice target; /* masked; NULL until it is needed */
};

static struct slice masked_target(struct line *line)
{
    if (!line->target.data)
        line->target = url_mask(line->entry->target, line->template->hidden_names,
                                &line->writer->masked_target);
    return line->target;
}

static struct slice mask(struct line *line, struct slice value, enum masking masking)
{
    return value_mask(value, masking, line->template->hidden_names, &line->writer->masked_value);
}

static struct slice read_field(struct line *line, enum log_field field)
{
    const struct log_entry *entry = line->entry;
    if (field == LOG_FIELD_target)
        return masked_target(line);
    if (field == LOG_FIELD_referer)
        return mask(line, entry->referer, MASK_URLS);
    if (log_field_is_entry_text(field))
        return entry->texts[field - LOG_FIELD_FIRST_TEXT];

    struct text *value = &line->writer->value;
    text_clear(value);
    if (field == LOG_FIELD_REQUEST_LINE)
        log_entry_add_request_line(entry, masked_target(line), value);
    else
        log_entry_add_field(&line->writer->formatter, entry, field, value);
    line->writer->line.failed |= value->failed;
    return text_slice(value);
}

/* Only a request that was refused can have a user and a password in its Host. */
static bool has_userinfo(const struct http_head *head)
{
    struct slice host = http_head_value(head, "Host");
    return memchr(host.data, '@', host.length);
}

/* Reads from a copy of the request that has the masked target, so that each part of the target is
 * masked just as the whole is. */
static struct slice read_from_target(struct line *line, const struct value *value)
{
    struct request *request = line->sources->request;
    struct slice target = masked_target(line);
    if (target.data == request->target.data)
        return value_read(value, &(struct value_source){.request = request});
    struct request masked = *request;
    masked.target = target;
    masked.query.items = NULL;
    return value_read(value, &(struct value_source){.request = &masked});
}

static struct slice read_header(struct line *line, const struct log_part *part)
{
    const struct log_sources *sources = line->sources;
    const struct http_head *head = part->value.kind == VALUE_RESPONSE_HEADER
                                       ? sources->response_head
                                   : sources->request_head ? sources->request_head
                                                           : sources->request->head;
    if (!head)
        return slice_of("");
    struct value any = {VALUE_RESPONSE_HEADER, part->value.name};
    struct slice value =
        value_read(&any, &(struct value_source){.request = sources->request, .response = head});

    /* The length is written from the framing, so a head need not have the field. */
    if (head->framing == BODY_SIZED && http_status_has_body(MAX(head->status, 200)) &&
        slice_is_any_case(any.name, "Content-Length")) {
        text_clear(&line->writer->value);
        text_add_number(&line->writer->value, head->content_length, 10, 0);
        value = text_slice(&line->writer->value);
    }
    bool is_secret = slice_is_any_case(any.name, "Host") && has_userinfo(head);
    return mask(line, value, is_secret ? MASK_ALL : part->masking);
}

static struct slice read_from_request(struct line *line, const struct log_part *part)
{
    const struct value *value = &part->value;
    struct value_source source = {.request = line->sources->request};
    const struct http_head *head = source.request->head;
    switch (value->kind) {
    case VALUE_HOST:
        return line->entry->host;
    case VALUE_PORT:
        return head && has_userinfo(head) ? slice_of("") : value_read(value, &source);
    case VALUE_URL:
        return head && has_userinfo(head) ? slice_of(MASK) : read_from_target(line, value);
    case VALUE_PATH:
    case VALUE_QUERY:
    case VALUE_URI:
        return read_from_target(line, value);
    case VALUE_PARAMETER:
        return mask(line, read_from_target(line, value), part->masking);
    case VALUE_HEADER:
    case VALUE_RESPONSE_HEADER:
        return read_header(line, part);
    case VALUE_COOKIE:
    case VALUE_GROUP:
    case VALUE_CLAIM:
        return mask(line, value_read(value, &source), part->masking);
    default:
        return value_read(value, &source);
    }
}

static struct slice read_value(struct line *line, const struct log_part *part)
{
    const struct log_sources *sources = line->sources;
    struct slice certificate;
    if (part->field != LOG_FIELD_NONE)
        return read_field(line, part->field);
    if (!sources)
        return slice_of("");
    switch (part->value.kind) {
    case VALUE_SNI:
        return sources->server_name;
    case VALUE_TLS_VERSION:
        return tls_version(sources->tls);
    case VALUE_CLIENT_SUBJECT:
        return tls_client_subject(sources->tls);
    case VALUE_CLIENT_CERTIFICATE:
        line->writer->line.failed |= !tls_client_certificate(sources->tls, &certificate);
        return certificate;
    default:
        return sources->request ? read_from_request(line, part) : slice_of("");
    }
}

static size_t plain_length(const struct log_part *part, struct slice value)
{
    size_t length = part->is_only_quoted ? block_scan(value, needs_escape_in_quotes) : 0;
    while (length < value.length && part->is_plain[(unsigned char)value.data[length]])
        length++;
    return length;
}

static void add_as_text(const struct log_part *part, struct slice value, struct text *out)
{
    for (;;) {
        text_add(out, scan_take(&value, plain_length(part, value)));
        if (value.length == 0)
            return;
        /* Where spaces separate fields, a list of tries has only its commas. */
        if (log_field_is_of_try(part->field) && value.data[0] == ' ' && out->length > 0 &&
            out->data[out->length - 1] == ',') {
            scan_take(&value, 1);
            continue;
        }
        text_add_string(out, "\\x");
        text_add_number(out, (unsigned char)scan_take(&value, 1).data[0], 16, 2);
    }
}

static void add_in_json_string(const struct log_part *part, struct slice value, struct text *out)
{
    text_add(out, scan_take(&value, plain_length(part, value)));
    if (value.length == 0)
        return;
    size_t start = out->length;
    json_put_slice(&(struct json_writer){.out = out}, NULL, value);
    if (out->failed)
        return;
    size_t length_without_quotes = out->length - start - 2;
    memmove(out->data + start, out->data + start + 1, length_without_quotes);
    text_truncate(out, start + length_without_quotes);
}

/* Whether a value is JSON as it is. A list of several tries is not. A header or the like is if it
 * is a whole number, as in a response's body. */
static bool is_json(const struct line *line, const struct log_part *part, struct slice value)
{
    if (part->field == LOG_FIELD_NONE) {
        struct slice digits = scan_while(&value, "0123456789");
        return value.length == 0 && digits.length <= MAX_JSON_DIGITS &&
               (digits.length == 1 || digits.data[0] != '0');
    }
    enum log_field_type type = log_fields[part->field].type;
    return (type == LOG_NUMBER || type == LOG_JSON) &&
           (!log_field_is_of_try(part->field) || line->entry->tries.count == 1);
}

static void add_escaped(const struct line *line, const struct log_part *part, struct slice value)
{
    struct text *out = &line->writer->line;
    if (part->escaping == LOG_AS_JSON_VALUE && is_json(line, part, value)) {
        text_add(out, value);
        return;
    }
    value.length = MIN(value.length, MAX_ENTRY_TEXT_LENGTH);
    if (part->escaping == LOG_AS_JSON_VALUE)
        json_put_slice(&(struct json_writer){.out = out}, NULL, value);
    else if (part->escaping == LOG_IN_JSON_STRING)
        add_in_json_string(part, value, out);
    else
        add_as_text(part, value, out);
}

/* Numbers, times and the client's address are most of a line, and are written as they are. */
static bool needs_no_escape(const struct log_part *part, const struct log_entry *entry)
{
    bool is_list = log_field_is_of_try(part->field) && entry->tries.count > 1;
    if (part->field == LOG_FIELD_NONE || is_list)
        return false;
    enum log_field_type type = log_fields[part->field].type;
    return type == LOG_NUMBER || (type == LOG_PLAIN_TEXT && part->escaping != LOG_AS_JSON_VALUE);
}

struct slice log_line_write(struct log_line_writer *writer, const struct log_template *template,
                            const struct log_entry *entry)
{
    struct line line = {writer, template, entry, entry->sources, .target = {NULL, 0}};
    struct text *out = &writer->line;
    text_clear(out);
    ARRAY_EACH (part, template->parts) {
        text_add(out, part->before);
        size_t start = out->length;
        if (needs_no_escape(part, entry)) {
            log_entry_add_field(&writer->formatter, entry, part->field, out);
        } else {
            struct slice value = read_value(&line, part);
            if (value.length > 0)
                add_escaped(&line, part, value);
        }
        if (out->length == start)
            text_add(out, part->if_absent);
    }
    text_add(out, template->ending);
    return out->failed ? slice_of("") : text_slice(out);
}

void log_line_writer_free(struct log_line_writer *writer)
{
    text_free(&writer->line);
    text_free(&writer->value);
    text_free(&writer->masked_value);
    text_free(&writer->masked_target);
}
