/* The fields of the access log. The JSON form and a template's ${log.NAME} both come from this
 * table, and observe/log_entry.c gives each field its value. Any thread may read it. */
#pragma once

#include "base/slice.h"

enum log_field_type {
    LOG_TEXT,
    LOG_PLAIN_TEXT, /* a time or an address, which never needs an escape */
    LOG_NUMBER,
    LOG_JSON,
};

/* clang-format off */

/* The texts of a struct log_entry, under their own names. */
#define ENTRY_TEXTS(TEXT) \
    TEXT(listener) TEXT(route) TEXT(method) TEXT(host) TEXT(target) TEXT(protocol) TEXT(pool) \
    TEXT(backend) TEXT(ended_by) TEXT(reason) TEXT(request_id) TEXT(referer) TEXT(user_agent) \
    TEXT(application) TEXT(grpc_status) TEXT(cache) TEXT(priority) TEXT(limit) TEXT(detail) \
    TEXT(trace_id) TEXT(user)

/* A row has an identifier, the object that holds the field, its key and its type. */
#define LOG_FIELDS(ROW, TEXT) \
    /* The keys of the JSON form, in their order. */ \
    ROW(TIME, "", "time", LOG_PLAIN_TEXT) \
    ROW(CLIENT, "", "client", LOG_PLAIN_TEXT) \
    ROW(CLIENT_PORT, "", "client_port", LOG_NUMBER) \
    ENTRY_TEXTS(TEXT) \
    ROW(STATUS, "", "status", LOG_NUMBER) \
    ROW(TRIES, "", "tries", LOG_NUMBER) \
    ROW(BYTES_IN, "", "bytes_in", LOG_NUMBER) \
    ROW(BYTES_OUT, "", "bytes_out", LOG_NUMBER) \
    ROW(CONNECT_MS, "", "connect_ms", LOG_NUMBER) \
    ROW(RESPONSE_MS, "", "response_ms", LOG_NUMBER) \
    ROW(TOTAL_MS, "", "total_ms", LOG_NUMBER) \
    ROW(TIMING, "", "timing", LOG_JSON) \
    ROW(ATTEMPTS, "", "attempts", LOG_JSON) \
    ROW(UPLOAD_PART, "timing.", "upload_ms", LOG_NUMBER) \
    ROW(QUEUE_PART, "timing.", "queue_ms", LOG_NUMBER) \
    ROW(CONNECT_PART, "timing.", "connect_ms", LOG_NUMBER) \
    ROW(FIRST_BYTE_PART, "timing.", "first_byte_ms", LOG_NUMBER) \
    ROW(TRANSFER_PART, "timing.", "transfer_ms", LOG_NUMBER) \
    ROW(TRY_POOL, "attempts.", "pool", LOG_TEXT) \
    ROW(TRY_BACKEND, "attempts.", "backend", LOG_TEXT) \
    ROW(TRY_RESULT, "attempts.", "result", LOG_TEXT) \
    ROW(TRY_STATUS, "attempts.", "status", LOG_NUMBER) \
    ROW(TRY_ERROR, "attempts.", "error", LOG_TEXT) \
    ROW(TRY_HEDGE, "attempts.", "hedge", LOG_JSON) \
    ROW(TRY_START_MS, "attempts.", "start_ms", LOG_NUMBER) \
    ROW(TRY_TOTAL_MS, "attempts.", "total_ms", LOG_NUMBER) \
    /* The rest are only for templates, and give values in the forms that nginx writes. */ \
    ROW(TRY_ADDRESS, "attempts.", "address", LOG_TEXT) \
    ROW(TRY_CONNECT_SECONDS, "attempts.", "connect_seconds", LOG_NUMBER) \
    ROW(TRY_RESPONSE_SECONDS, "attempts.", "response_seconds", LOG_NUMBER) \
    ROW(TRY_TOTAL_SECONDS, "attempts.", "total_seconds", LOG_NUMBER) \
    ROW(TIME_LOCAL, "", "time_local", LOG_PLAIN_TEXT) \
    ROW(TIME_ISO8601, "", "time_iso8601", LOG_PLAIN_TEXT) \
    ROW(TIME_UNIX, "", "time_unix", LOG_NUMBER) \
    ROW(REQUEST_LINE, "", "request_line", LOG_TEXT) \
    ROW(BODY_BYTES_OUT, "", "body_bytes_out", LOG_NUMBER) \
    ROW(TOTAL_SECONDS, "", "total_seconds", LOG_NUMBER) \
    ROW(CACHE_STATUS, "", "cache_status", LOG_TEXT) \
    ROW(TLS_CIPHER, "", "tls_cipher", LOG_TEXT)

#define LOG_FIELD_OF_ROW(identifier, ...) LOG_FIELD_##identifier,
#define LOG_FIELD_OF_TEXT(name) LOG_FIELD_##name,

enum log_field {
    LOG_FIELDS(LOG_FIELD_OF_ROW, LOG_FIELD_OF_TEXT)
    LOG_FIELD_NONE,

    LOG_FIELD_COUNT = LOG_FIELD_NONE,
    LOG_FIELD_FIRST_TEXT = LOG_FIELD_CLIENT_PORT + 1,
    LOG_FIELD_LAST_TEXT = LOG_FIELD_STATUS - 1,
    LOG_FIELD_LAST_IN_JSON = LOG_FIELD_ATTEMPTS,
    LOG_FIELD_FIRST_PART = LOG_FIELD_UPLOAD_PART,
    LOG_FIELD_LAST_PART = LOG_FIELD_TRANSFER_PART,
    LOG_FIELD_FIRST_OF_TRY = LOG_FIELD_TRY_POOL,
    LOG_FIELD_LAST_IN_ATTEMPTS = LOG_FIELD_TRY_TOTAL_MS,
    LOG_FIELD_LAST_OF_TRY = LOG_FIELD_TRY_TOTAL_SECONDS,
};

/* clang-format on */

struct log_field_kind {
    const char *name;         /* as it follows "log." */
    struct slice json_key;    /* with a comma before it, its quotes and its colon */
    enum log_field_type type; /* for a field of the tries, that of each item */
};

extern const struct log_field_kind log_fields[LOG_FIELD_COUNT];

/* Returns LOG_FIELD_NONE if there is no such field. */
enum log_field log_field_find(struct slice name);

static inline bool log_field_is_entry_text(enum log_field field)
{
    return field >= LOG_FIELD_FIRST_TEXT && field <= LOG_FIELD_LAST_TEXT;
}

/* In a template, such a field is a list with an item for each try. */
static inline bool log_field_is_of_try(enum log_field field)
{
    return field >= LOG_FIELD_FIRST_OF_TRY && field <= LOG_FIELD_LAST_OF_TRY;
}
