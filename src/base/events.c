#include "base/events.h"

#include <pthread.h>
#include <stdio.h>

#define MAX_EVENTS 100

static struct {
    pthread_mutex_t lock;
    struct event_record items[MAX_EVENTS];
    size_t total;
} recent = {.lock = PTHREAD_MUTEX_INITIALIZER};

void log_event(enum log_level level, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&recent.lock);
    struct event_record *event = &recent.items[recent.total++ % MAX_EVENTS];
    *event = (struct event_record){clock_wall(), level, ""};
    snprintf(event->message, sizeof event->message, "%s", text_string(&message));
    pthread_mutex_unlock(&recent.lock);

    log_line(level, "%s", text_string(&message));
    text_free(&message);
}

event_list events_copy(struct arena *arena)
{
    event_list events = {0};
    if (!ARENA_ARRAY(arena, events, MAX_EVENTS))
        return events;
    pthread_mutex_lock(&recent.lock);
    for (; events.count < MIN(recent.total, MAX_EVENTS); events.count++)
        events.items[events.count] = recent.items[(recent.total - 1 - events.count) % MAX_EVENTS];
    pthread_mutex_unlock(&recent.lock);
    return events;
}

void events_put_json(struct json_writer *json, const char *key, event_list events)
{
    json_open(json, key, '[');
    ARRAY_EACH (event, events) {
        json_open(json, NULL, '{');
        json_put_string(json, "time", timestamp_of(event->time).string);
        json_put_string(json, "level", log_level_names[event->level]);
        json_put_string(json, "message", event->message);
        json_close(json, '}');
    }
    json_close(json, ']');
}
