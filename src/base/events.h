/* The recent events that the status page lists. Any thread may call these functions. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "base/log.h"

#define MAX_EVENTS_OF_KIND 100
#define MAX_EVENTS_OF_SUBJECT 20
#define MAX_EVENT_DETAILS 50
#define MAX_EVENT_LINE 300 /* bytes */

enum event_kind {
    EVENT_PROCESS,
    EVENT_RELOAD,
    EVENT_UPGRADE,
    EVENT_BACKEND,
    EVENT_POOL,
    EVENT_DNS,
    EVENT_CACHE,
    EVENT_REDIS,
    EVENT_STATE,
    EVENT_TRACING,
    EVENT_AUTH,
    EVENT_CERTIFICATE,
    EVENT_KIND_COUNT
};

extern const char *const event_kind_names[EVENT_KIND_COUNT];

struct event_subject {
    enum event_kind kind;
    const char *name;   /* NULL if the kind has only one subject */
    const char *member; /* the backend, if `name` is its pool */
};

/* Makes a subject of a kind, which a name and a member may follow. */
#define ABOUT(...) ABOUT_PADDED(__VA_ARGS__, NULL, NULL, NULL)
#define ABOUT_PADDED(kind, name, member, ...) ((struct event_subject){kind, name, member})

struct event_record {
    nanos time;
    enum log_level level;
    enum event_kind kind;
    const char *subject; /* may be empty */
    const char *message;
    const char *details; /* printable lines, each of which ends in a newline */
};

typedef ARRAY_OF(struct event_record) event_list;

/* Logs a line, and keeps it for the status page even if the log level hides it. */
PRINTF_LIKE(3)
void log_event(enum log_level level, struct event_subject subject, const char *format, ...);

/* Keeps an event without logging it. Anyone who can reach the status page may read it. The event is
 * lost if memory runs out. */
void events_keep(nanos wall_time, enum log_level level, struct event_subject subject,
                 struct slice message, struct slice details);

/* Copies the recent events into the arena, newest first. */
event_list events_copy(struct arena *arena);

void events_put_json(struct json_writer *json, const char *key, event_list events);
