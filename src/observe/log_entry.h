/* The values of one access log line, and their JSON and combined formats. One thread at a time may
 * use a formatter. */
#pragma once

#include "base/clock.h"
#include "config/config.h"
#include "observe/tries.h"

/* The names are the keys of the JSON form. An empty text is left out. */
/* clang-format off */
#define ENTRY_TEXTS(TEXT) \
    TEXT(listener) TEXT(route) TEXT(method) TEXT(host) TEXT(target) TEXT(protocol) TEXT(pool) \
    TEXT(backend) TEXT(ended_by) TEXT(reason) TEXT(request_id) TEXT(referer) TEXT(user_agent) \
    TEXT(application) TEXT(grpc_status) TEXT(cache) TEXT(priority) TEXT(limit) TEXT(detail) \
    TEXT(trace_id)
/* clang-format on */

#define NOT_REACHED (-1)

struct log_entry_numbers {
    struct ip client;
    uint16_t client_port;
    uint16_t status; /* 0 if none was sent */
    uint16_t tries;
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

struct log_entry {
    struct log_entry_numbers numbers;
    try_list tries;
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

/* Set `format` and zero the other fields. Reuse the formatter, since it caches the timestamp. */
struct log_formatter {
    enum log_format format;
    nanos wall_clock_offset; /* the wall clock minus the monotonic clock */
    time_t stamped_second;
    char stamp[48];
};

void log_entry_format(struct log_formatter *formatter, const struct log_entry *entry,
                      struct text *out);
