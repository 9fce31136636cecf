#include "base/events.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/utf8.h"

const char *const event_kind_names[EVENT_KIND_COUNT] = {
    [EVENT_PROCESS] = "process", [EVENT_RELOAD] = "reload", [EVENT_UPGRADE] = "upgrade",
    [EVENT_BACKEND] = "backend", [EVENT_POOL] = "pool",     [EVENT_DNS] = "dns",
    [EVENT_CACHE] = "cache",     [EVENT_REDIS] = "redis",   [EVENT_STATE] = "state",
    [EVENT_TRACING] = "tracing", [EVENT_AUTH] = "auth",     [EVENT_CERTIFICATE] = "certificate",
};

/* The ways in which the events of a kind are grouped when one must go. */
enum grouping {
    BY_SUBJECT,
    BY_POOL,
    GROUPING_COUNT
};

/* A group with no more events than this is no flood, and loses them only by their age. */
static const size_t fair_shares[GROUPING_COUNT] = {[BY_SUBJECT] = 4, [BY_POOL] = 25};

struct kept_event {
    struct event_record record;
    struct arena arena;
    uint64_t serial;
    uint64_t groups[GROUPING_COUNT];
};

/* The events of one kind, oldest first. */
struct history {
    struct kept_event items[MAX_EVENTS_OF_KIND + 1];
    size_t count;
};

static struct {
    pthread_mutex_t lock;
    uint64_t total;
} recent = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct history histories[EVENT_KIND_COUNT];

/* Returns the size of the largest group, and finds its oldest event. */
static size_t find_largest(const struct history *history, enum grouping grouping, size_t *oldest)
{
    size_t largest = 0;
    for (size_t first = 0; first + largest < history->count; first++) {
        size_t size = 0;
        for (size_t i = first; i < history->count; i++)
            size += history->items[i].groups[grouping] == history->items[first].groups[grouping];
        if (size > largest) {
            largest = size;
            *oldest = first;
        }
    }
    return largest;
}

/* Returns the index of the event that must make room for the newest, or the count if none must. */
static size_t choose_evicted(const struct history *history)
{
    size_t oldest = 0;
    if (history->count <= MAX_EVENTS_OF_KIND)
        return find_largest(history, BY_SUBJECT, &oldest) > MAX_EVENTS_OF_SUBJECT ? oldest
                                                                                  : history->count;
    for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++) {
        if (find_largest(history, grouping, &oldest) > fair_shares[grouping])
            return oldest;
    }
    return 0;
}

static void insert(struct kept_event event)
{
    struct history *history = &histories[event.record.kind];
    struct arena evicted = {0};
    pthread_mutex_lock(&recent.lock);
    event.serial = recent.total++;
    history->items[history->count++] = event;
    size_t index = choose_evicted(history);
    if (index < history->count) {
        evicted = history->items[index].arena;
        history->count--;
        memmove(&history->items[index], &history->items[index + 1],
                (history->count - index) * sizeof event);
    }
    pthread_mutex_unlock(&recent.lock);
    arena_free(&evicted);
}

/* Appends a line in printable form. A long one is cut between two characters. */
static void add_line(struct text *out, struct slice line)
{
    size_t start = out->length;
    text_add_printable(out, line);
    if (out->length - start <= MAX_EVENT_LINE)
        return;
    size_t end = start;
    for (size_t next = start; next - start <= MAX_EVENT_LINE - strlen("...");
         next += MAX(1, utf8_character_length(slice_from(text_slice(out), next))))
        end = next;
    text_truncate(out, end);
    text_add_string(out, "...");
}

static void add_details(struct text *out, struct slice lines)
{
    size_t count = 0;
    for (struct slice rest = lines; rest.length > 0; slice_split(&rest, '\n'))
        count++;
    size_t shown = count > MAX_EVENT_DETAILS ? MAX_EVENT_DETAILS - 1 : count;
    for (size_t i = 0; i < shown; i++) {
        add_line(out, slice_split(&lines, '\n'));
        text_add_string(out, "\n");
    }
    if (shown < count)
        text_printf(out, "and %zu more lines\n", count - shown);
}

static const char *move_to(struct arena *arena, struct text *text)
{
    const char *copy = arena_copy(arena, text_slice(text));
    arena->failed |= text->failed;
    text_clear(text);
    return copy;
}

void events_keep(nanos wall_time, enum log_level level, struct event_subject subject,
                 struct slice message, struct slice details)
{
    struct kept_event event = {{wall_time, level, .kind = subject.kind}, .arena.block_size = 256};
    struct text text = {0};
    add_line(&text, slice_of(subject.name ? subject.name : ""));
    /* Without a name the level stands in, so that refused reloads do not push out applied ones. */
    event.groups[BY_POOL] = subject.name ? hash_bytes(text_slice(&text)) : level;
    if (subject.member) {
        text_add_string(&text, "/");
        add_line(&text, slice_of(subject.member));
    }
    event.groups[BY_SUBJECT] = subject.name ? hash_bytes(text_slice(&text)) : level;
    event.record.subject = move_to(&event.arena, &text);
    add_line(&text, message);
    event.record.message = move_to(&event.arena, &text);
    add_details(&text, details);
    event.record.details = move_to(&event.arena, &text);
    text_free(&text);
    if (event.arena.failed)
        arena_free(&event.arena);
    else
        insert(event);
}

void log_event(enum log_level level, struct event_subject subject, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    events_keep(clock_wall(), level, subject, text_slice(&message), slice_of(""));
    log_line(level, "%s", text_string(&message));
    text_free(&message);
}

/* `left` has the number of events of each kind that are not yet taken. */
static const struct kept_event *take_newest(size_t left[EVENT_KIND_COUNT])
{
    const struct kept_event *newest = NULL;
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        const struct kept_event *last = left[kind] ? &histories[kind].items[left[kind] - 1] : NULL;
        if (last && (!newest || last->serial > newest->serial))
            newest = last;
    }
    if (newest)
        left[newest->record.kind]--;
    return newest;
}

event_list events_copy(struct arena *arena)
{
    event_list events = {0};
    size_t left[EVENT_KIND_COUNT];
    size_t count = 0;
    pthread_mutex_lock(&recent.lock);
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        count += left[kind] = histories[kind].count;
    ARENA_ARRAY(arena, events, count);
    for (const struct kept_event *event; events.items && (event = take_newest(left));) {
        struct event_record copy = event->record;
        copy.subject = arena_copy(arena, slice_of(copy.subject));
        copy.message = arena_copy(arena, slice_of(copy.message));
        copy.details = arena_copy(arena, slice_of(copy.details));
        if (!arena->failed)
            events.items[events.count++] = copy;
    }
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
        json_put_string(json, "kind", event_kind_names[event->kind]);
        json_put_string(json, "subject", event->subject[0] ? event->subject : NULL);
        json_put_string(json, "message", event->message);
        json_put_lines(json, "details", slice_of(event->details));
        json_close(json, '}');
    }
    json_close(json, ']');
}
