#include "daemon/daemon.h"

#include "config/problem_line.h"

#define STATE_WRITE_TIMEOUT (2 * SECOND)

/* A refused file's warnings are left out, since they could take all the room from its errors. */
static void keep_event(enum log_level level, struct event_subject subject, struct slice message,
                       struct slice details)
{
    struct text kept = {0};
    while (details.length > 0) {
        struct slice line = slice_split(&details, '\n');
        if (level != LOG_ERROR || !problem_line_is_warning(line))
            text_printf(&kept, "%.*s\n", SLICE_ARGS(line));
    }
    events_keep(clock_wall(), level, subject, message, text_slice(&kept));
    text_free(&kept);
}

void log_report(enum log_level level, struct event_subject subject, const struct text *report,
                struct slice details)
{
    struct slice rest = text_slice(report);
    struct slice first = slice_split(&rest, '\n');
    keep_event(level, subject, first, details);
    log_line(level, "%.*s", SLICE_ARGS(first));
    log_lines(level, rest, MAX_LINES_LOGGED);
}

void daemon_each_binding(struct daemon *daemon, void (*visit)(struct binding *, void *),
                         void *context)
{
    const struct admin_server *servers[] = {&daemon->socket, &daemon->shared_socket, &daemon->http};
    for (size_t i = 0; i < LENGTH_OF(servers); i++) {
        if (servers[i]->binding)
            visit(servers[i]->binding, context);
    }
    ARRAY_EACH (bound, daemon->sockets)
        visit(bound->port->binding, context);
}

static void await_state_file(struct daemon *daemon)
{
    nanos deadline = clock_now() + STATE_WRITE_TIMEOUT;
    while (state_file_is_writing(&daemon->state_file) && clock_now() < deadline)
        task_yield(&daemon->tasks);
}

void daemon_save_state(struct daemon *daemon)
{
    await_state_file(daemon);
    state_file_save(&daemon->state_file);
    await_state_file(daemon);
}
