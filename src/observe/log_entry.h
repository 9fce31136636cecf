/* The values of one access log line, and their JSON and combined formats. One thread at a time may
 * use a formatter. */
#pragma once

#include "base/clock.h"
#include "config/config.h"
#include "config/log_fields.h"
#include "observe/tries.h"

#define NOT_REACHED (-1)

struct log_entry_numbers {
    struct ip client;
    uint16_t client_port;
    uint16_t status; /* 0 if none was sent */
    uint16_t tries;
    bool is_https;              /* only set with tracing, as are the ids of the spans */
    enum end_reason end_reason; /* of a request */
    uint64_t span_id;
    uint64_t parent_span_id;
    nanos started_at;
    nanos until_connected; /* each `until_` counts from `started_at`, or is NOT_REACHED */
    nanos until_response;
    nanos until_end;
    nanos buffering_time; /* spent gathering the body before a backend was asked */
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint64_t body_bytes_out;
};

#define AS_SLICE(name) struct slice name;
#define AS_ONE(name) +1

enum {
    ENTRY_TEXT_COUNT = ENTRY_TEXTS(AS_ONE)
};

struct tls;

/* Where the access log's template finds the values that an entry lacks. Each may be absent. They
 * belong to the worker, and do not pass through a queue. */
struct log_sources {
    struct request *request;
    const struct http_head *request_head; /* before any header was removed or added */
    const struct http_head *response_head;
    struct tls *tls;
    struct slice server_name;
};

struct log_entry {
    struct log_entry_numbers numbers;
    try_list tries;
    const struct log_sources *sources; /* may be NULL */
    union {
        struct {
            ENTRY_TEXTS(AS_SLICE)
        };
        struct slice texts[ENTRY_TEXT_COUNT];
    };
};

/* The parts of a request's time, which add up to `until_end`. */
struct log_timing {
    nanos upload;
    nanos queue; /* every wait that is no other part: for a limit, a backend, the cache or a disk */
    nanos connect;
    nanos first_byte;
    nanos transfer;
};

struct log_timing log_entry_timing(const struct log_entry *entry);

/* Normal priority is left out. */
static inline void log_entry_set_priority(struct log_entry *entry, enum priority priority)
{
    if (priority != PRIORITY_NORMAL)
        entry->priority = slice_of(priority_name(priority));
}

enum stamp_form {
    STAMP_UTC,
    STAMP_COMBINED,
    STAMP_LOCAL,
    STAMP_ISO8601,
    STAMP_FORM_COUNT,
};

/* Set the first two fields and zero the others. Reuse the formatter, since it caches timestamps. */
struct log_formatter {
    enum log_format format;
    nanos wall_clock_offset; /* the wall clock minus the monotonic clock */
    struct stamp {
        time_t second;
        size_t length; /* 0 until it is first used */
        char string[32];
    } stamps[STAMP_FORM_COUNT];
};

/* Adds a field as it is, with no masking and no escapes, or nothing if it is absent. */
void log_entry_add_field(struct log_formatter *formatter, const struct log_entry *entry,
                         enum log_field field, struct text *out);

/* The same for the request line, with `target` in place of the entry's own. */
void log_entry_add_request_line(const struct log_entry *entry, struct slice target,
                                struct text *out);

void log_entry_format(struct log_formatter *formatter, const struct log_entry *entry,
                      struct text *out);
