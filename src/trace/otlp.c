#include "trace/otlp.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/protobuf.h"
#include "http/traceparent.h"

/* The numbers of the fields, from opentelemetry-proto. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPANS = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    SPAN_TRACE_ID = 1,
    SPAN_ID = 2,
    SPAN_PARENT_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_STATUS = 15,
    STATUS_MESSAGE = 2,
    STATUS_CODE = 3,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_BOOL = 2,
    VALUE_INT = 3,
    VALUE_DOUBLE = 4,
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED_SPANS = 1,
    PARTIAL_SUCCESS_MESSAGE = 2,
};

#define STATUS_CODE_ERROR 2

enum span_kind {
    SPAN_KIND_SERVER = 2,
    SPAN_KIND_CLIENT = 3,
};

struct span {
    enum span_kind kind;
    uint64_t id;
    uint64_t parent_id; /* 0 if it has none */
    nanos started_at;   /* these two are by the wall clock */
    nanos ended_at;
    struct slice subject; /* follows the method in its name */
};

/* A string that is not UTF-8 would make the collector refuse the whole batch. */
static void put_string(struct text *out, unsigned number, struct slice string)
{
    size_t start = protobuf_open(out, number);
    text_add_printable(out, string);
    protobuf_close(out, start);
}

struct open_attribute {
    size_t start;
    size_t value_start;
};

static struct open_attribute open_attribute(struct text *out, unsigned number, const char *key)
{
    size_t start = protobuf_open(out, number);
    protobuf_put_bytes(out, ATTRIBUTE_KEY, slice_of(key));
    return (struct open_attribute){start, protobuf_open(out, ATTRIBUTE_VALUE)};
}

static void close_attribute(struct text *out, struct open_attribute attribute)
{
    protobuf_close(out, attribute.value_start);
    protobuf_close(out, attribute.start);
}

/* An empty text is left out. */
static void put_text_in(struct text *out, unsigned number, const char *key, struct slice value)
{
    if (value.length == 0)
        return;
    struct open_attribute attribute = open_attribute(out, number, key);
    put_string(out, VALUE_STRING, value);
    close_attribute(out, attribute);
}

static void put_text(struct text *out, const char *key, struct slice value)
{
    put_text_in(out, SPAN_ATTRIBUTES, key, value);
}

/* `type` is VALUE_INT or VALUE_BOOL. Zero is left out. */
static void put_number(struct text *out, const char *key, unsigned type, uint64_t value)
{
    if (value == 0)
        return;
    struct open_attribute attribute = open_attribute(out, SPAN_ATTRIBUTES, key);
    protobuf_put_varint(out, type, value);
    close_attribute(out, attribute);
}

static void put_milliseconds(struct text *out, const char *key, nanos time)
{
    struct open_attribute attribute = open_attribute(out, SPAN_ATTRIBUTES, key);
    protobuf_put_double(out, VALUE_DOUBLE, (double)time / MILLISECOND);
    close_attribute(out, attribute);
}

static void put_span_id(struct text *out, unsigned number, uint64_t id)
{
    id = htobe64(id);
    protobuf_put_bytes(out, number, (struct slice){(const char *)&id, sizeof id});
}

static void put_trace_id(struct text *out, struct slice hex)
{
    uint64_t halves[2] = {0};
    for (size_t i = 0; i < LENGTH_OF(halves) && hex.length == TRACE_ID_LENGTH; i++) {
        trace_hex_parse((struct slice){hex.data + 16 * i, 16}, &halves[i]);
        halves[i] = htobe64(halves[i]);
    }
    protobuf_put_bytes(out, SPAN_TRACE_ID, (struct slice){(const char *)halves, sizeof halves});
}

static bool is_listed(struct slice text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (slice_is(text, words[i]))
            return true;
    }
    return false;
}

/* Any other method is kept out of names, since a client could make up any number of them. */
static bool is_known_method(struct slice method)
{
    static const char *const known[] = {"GET",     "HEAD",  "POST",  "PUT",    "DELETE",
                                        "OPTIONS", "PATCH", "TRACE", "CONNECT"};
    return is_listed(method, known, LENGTH_OF(known));
}

/* Returns what protobuf_close needs to end the span. */
static size_t open_span(struct text *out, const struct log_entry *entry, const struct span *span)
{
    size_t start = protobuf_open(out, SCOPE_SPANS_SPANS);
    put_trace_id(out, entry->trace_id);
    put_span_id(out, SPAN_ID, span->id);
    if (span->parent_id != 0)
        put_span_id(out, SPAN_PARENT_ID, span->parent_id);

    bool is_known = is_known_method(entry->method);
    size_t name = protobuf_open(out, SPAN_NAME);
    text_add(out, is_known ? entry->method : slice_of("HTTP"));
    text_add_string(out, span->subject.length > 0 ? " " : "");
    text_add_printable(out, span->subject);
    protobuf_close(out, name);

    protobuf_put_varint(out, SPAN_KIND, span->kind);
    protobuf_put_64_bits(out, SPAN_START_TIME, span->started_at);
    protobuf_put_64_bits(out, SPAN_END_TIME, span->ended_at);
    put_text(out, "http.request.method", is_known ? entry->method : slice_of("_OTHER"));
    if (!is_known)
        put_text(out, "http.request.method_original", entry->method);
    return start;
}

/* Marks the span as failed. With no `type`, the status code is all that is known of the error. */
static void put_error(struct text *out, struct slice type, unsigned status, struct slice message)
{
    char digits[12];
    snprintf(digits, sizeof digits, "%u", status);
    put_text(out, "error.type", type.length > 0 ? type : slice_of(digits));
    size_t start = protobuf_open(out, SPAN_STATUS);
    if (message.length > 0)
        put_string(out, STATUS_MESSAGE, message);
    protobuf_put_varint(out, STATUS_CODE, STATUS_CODE_ERROR);
    protobuf_close(out, start);
}

static void put_request(struct text *out, const struct log_entry *entry)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    struct slice query = entry->target;
    struct slice version = entry->protocol;
    slice_split(&version, '/');
    put_text(out, "url.scheme", slice_of(numbers->is_https ? "https" : "http"));
    put_text(out, "url.path", slice_split(&query, '?'));
    put_text(out, "url.query", query);
    put_text(out, "server.address", entry->host);
    put_text(out, "network.protocol.version", slice_is(version, "2.0") ? slice_of("2") : version);
    if (ip_is_known(&numbers->client))
        put_text(out, "client.address", slice_of(ip_format(&numbers->client).string));
    put_text(out, "user_agent.original", entry->user_agent);
    put_text(out, "evenkeel.request_id", entry->request_id);
    put_text(out, "evenkeel.listener", entry->listener);
    put_text(out, "evenkeel.route", entry->route);
    put_text(out, "evenkeel.application", entry->application);
}

static bool is_server_error(enum end_reason reason)
{
    return end_reasons[reason].status >= 500 || reason == ABORTED_SHUTDOWN;
}

static bool is_grpc_server_error(struct slice status)
{
    static const char *const errors[] = {"unknown",  "deadline_exceeded", "unimplemented",
                                         "internal", "unavailable",       "data_loss"};
    return is_listed(status, errors, LENGTH_OF(errors));
}

static void put_outcome(struct text *out, const struct log_entry *entry)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    put_number(out, "http.response.status_code", VALUE_INT, numbers->status);
    put_text(out, "evenkeel.reason", entry->reason);
    put_text(out, "evenkeel.limit", entry->limit);
    put_text(out, "evenkeel.cache", entry->cache);
    put_text(out, "evenkeel.grpc_status", entry->grpc_status);
    struct log_timing timing = log_entry_timing(entry);
    put_milliseconds(out, "evenkeel.upload_ms", timing.upload);
    put_milliseconds(out, "evenkeel.queue_ms", timing.queue);
    put_milliseconds(out, "evenkeel.transfer_ms", timing.transfer);

    if (is_server_error(numbers->end_reason))
        put_error(out, entry->reason, 0, entry->detail);
    else if (is_grpc_server_error(entry->grpc_status))
        put_error(out, entry->grpc_status, 0, slice_of(""));
    else if (numbers->status >= 500)
        put_error(out, slice_of(""), numbers->status, slice_of(""));
}

/* `address` is IP:PORT, [IP]:PORT or unix:PATH. */
static void put_server(struct text *out, struct slice address)
{
    const char *colon = address.length > 0 ? memrchr(address.data, ':', address.length) : NULL;
    uint64_t port = 0;
    if (slice_starts_with(address, "unix:")) {
        address = slice_from(address, strlen("unix:"));
    } else if (colon && slice_to_number(slice_from(address, colon + 1 - address.data), &port)) {
        bool has_brackets = address.data[0] == '[';
        address =
            (struct slice){address.data + has_brackets, colon - address.data - 2 * has_brackets};
    }
    put_text(out, "server.address", address);
    put_number(out, "server.port", VALUE_INT, port);
}

static void put_try(struct text *out, const struct log_entry *entry, const struct try_record *try,
                    unsigned resend_count)
{
    put_server(out, try->address);
    put_text(out, "evenkeel.pool", try->pool);
    put_text(out, "evenkeel.backend", try->backend);
    put_text(out, "evenkeel.result", slice_of(try_result(try)));
    put_number(out, "evenkeel.hedge", VALUE_BOOL, try->is_hedge);
    put_number(out, "http.request.resend_count", VALUE_INT, resend_count);
    put_number(out, "http.response.status_code", VALUE_INT, try->status);
    struct try_times times = try_list_times((try_list){(struct try_record *)try, 1}, FOREVER);
    put_milliseconds(out, "evenkeel.connect_ms", times.connect);
    put_milliseconds(out, "evenkeel.first_byte_ms", times.first_byte);

    /* The conventions count a 4xx as an error for the side that sent the request. */
    if (try->failure != NOT_ENDED)
        put_error(out, slice_of(try_result(try)), 0, try->error);
    else if (try->status == 200 && try->error.length > 0)
        put_error(out, entry->grpc_status, try->status, try->error);
    else if (try->status >= 400)
        put_error(out, slice_of(""), try->status, slice_of(""));
}

void otlp_add_spans(struct text *spans, const struct log_entry *entry, nanos wall_clock_offset)
{
    const struct log_entry_numbers *numbers = &entry->numbers;
    nanos started_at = numbers->started_at + wall_clock_offset;
    size_t start =
        open_span(spans, entry,
                  &(struct span){SPAN_KIND_SERVER, numbers->span_id, numbers->parent_span_id,
                                 started_at, started_at + numbers->until_end, entry->route});
    put_request(spans, entry);
    put_outcome(spans, entry);
    protobuf_close(spans, start);

    struct random random = {numbers->span_id}; /* for tries that no backend has heard of */
    unsigned resend_count = 0;
    ARRAY_EACH (try, entry->tries) {
        uint64_t id = try->span_id != 0 ? try->span_id : random_id(&random);
        start = open_span(spans, entry,
                          &(struct span){SPAN_KIND_CLIENT, id, numbers->span_id,
                                         try->started_at + wall_clock_offset,
                                         try->ended_at + wall_clock_offset, try->pool});
        put_try(spans, entry, try, resend_count);
        protobuf_close(spans, start);
        /* What follows a part of an object is a request for another part. */
        resend_count = try->status == 206 && try->failure == NOT_ENDED ? 0 : resend_count + 1;
    }
}

static void put_resource(struct text *out, const char *service_name)
{
    size_t start = protobuf_open(out, RESOURCE_SPANS_RESOURCE);
    put_text_in(out, RESOURCE_ATTRIBUTES, "service.name", slice_of(service_name));
    put_text_in(out, RESOURCE_ATTRIBUTES, "service.version", slice_of(EVENKEEL_VERSION));
    char host[HOST_NAME_MAX + 1];
    if (gethostname(host, sizeof host) == 0)
        put_text_in(out, RESOURCE_ATTRIBUTES, "host.name", slice_of(host));
    protobuf_close(out, start);
}

void otlp_make_request(struct text *out, const char *service_name, struct slice spans)
{
    size_t resource_spans = protobuf_open(out, REQUEST_RESOURCE_SPANS);
    put_resource(out, service_name);
    size_t scope_spans = protobuf_open(out, RESOURCE_SPANS_SCOPE_SPANS);
    size_t scope = protobuf_open(out, SCOPE_SPANS_SCOPE);
    put_string(out, SCOPE_NAME, slice_of("evenkeel"));
    put_string(out, SCOPE_VERSION, slice_of(EVENKEEL_VERSION));
    protobuf_close(out, scope);
    text_add(out, spans);
    protobuf_close(out, scope_spans);
    protobuf_close(out, resource_spans);
}

struct otlp_rejection otlp_read_response(struct slice body)
{
    struct slice partial_success = slice_of("");
    struct protobuf_field field;
    while (protobuf_read(&body, &field)) {
        if (field.number == RESPONSE_PARTIAL_SUCCESS)
            partial_success = field.bytes;
    }
    struct otlp_rejection rejection = {0};
    while (protobuf_read(&partial_success, &field)) {
        if (field.number == PARTIAL_SUCCESS_REJECTED_SPANS)
            rejection.spans = field.integer;
        else if (field.number == PARTIAL_SUCCESS_MESSAGE)
            rejection.message = field.bytes;
    }
    return rejection;
}
