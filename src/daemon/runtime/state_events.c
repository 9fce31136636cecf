#include "daemon/runtime/state_events.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/events.h"
#include "daemon/runtime/state.h"

/* The message and the details make one word, with tabs between them. They hold no tab themselves,
 * since they are printable. */
static void write_event(const struct event_record *event, struct text *out)
{
    struct text lines = {0};
    text_add_string(&lines, event->message);
    for (struct slice rest = slice_of(event->details); rest.length > 0;) {
        text_add_string(&lines, "\t");
        text_add(&lines, slice_split(&rest, '\n'));
    }
    text_printf(out, "event %" PRId64 " %s %s", event->time, log_level_names[event->level],
                event_kind_names[event->kind]);
    words_add(out, event->subject);
    words_add(out, text_string(&lines));
    text_add_string(out, "\n");
    out->failed |= lines.failed;
    text_free(&lines);
}

void state_write_events(struct text *out)
{
    struct arena arena = {0};
    event_list events = events_copy(&arena);
    while (events.count > 0)
        write_event(&events.items[--events.count], out);
    arena_free(&arena);
}

/* Returns `count` if the name is not among the names. */
static unsigned index_of(const char *name, const char *const *names, unsigned count)
{
    unsigned index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

static void restore_event(const struct words *words, void *unused UNUSED)
{
    nanos time = strtoll(words->items[0], NULL, 10);
    enum log_level level = index_of(words->items[1], log_level_names, LOG_ALWAYS);
    enum event_kind kind = index_of(words->items[2], event_kind_names, EVENT_KIND_COUNT);
    struct arena arena = {0};
    char *name = arena_copy(&arena, slice_of(words->items[3]));
    char *lines = arena_copy(&arena, slice_of(words->items[4]));
    if (!arena.failed && time >= 0 && kind < EVENT_KIND_COUNT) {
        for (char *tab = lines; (tab = strchr(tab, '\t'));)
            *tab = '\n';
        char *member = kind == EVENT_BACKEND ? strchr(name, '/') : NULL;
        if (member)
            *member++ = '\0';
        struct slice details = slice_of(lines);
        struct slice message = slice_split(&details, '\n');
        events_keep(time, level, ABOUT(kind, name[0] ? name : NULL, member), message, details);
    }
    arena_free(&arena);
}

void state_restore_events(struct slice state)
{
    state_each(state, "event TIME LEVEL KIND SUBJECT LINES", restore_event, NULL);
}
