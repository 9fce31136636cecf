/* The recent events that the status page lists. Any thread may call these functions. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "base/log.h"

struct event_record {
    nanos time;
    enum log_level level;
    char message[300];
};

typedef ARRAY_OF(struct event_record) event_list;

/* Logs a line, and keeps it for the status page even if the log level hides it. */
PRINTF_LIKE(2) void log_event(enum log_level level, const char *format, ...);

/* Copies the recent events into the arena, newest first. */
event_list events_copy(struct arena *arena);

void events_put_json(struct json_writer *json, const char *key, event_list events);
