/* `evenkeel tail`: prints the running daemon's requests as they end. After an upgrade it reads from
 * the new process too, until the old one has gone. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/remote.h"
#include "daemon/admin/answer.h"
#include "daemon/admin/tail_command.h"
#include "io/socket.h"

#define MAX_PROCESSES 16

/* What one process of the daemon has sent. */
struct input {
    struct text line; /* the part of one that has come so far */
    bool is_watching;
    bool has_successor;
    bool has_sent_all;
};

struct follower {
    struct address address;
    struct text command;
    uint64_t lines_left;
    bool has_failed;
    size_t count;
    struct pollfd sockets[MAX_PROCESSES];
    struct input inputs[MAX_PROCESSES];
};

static void follow_current_process(struct follower *follower)
{
    int fd = -1;
    errno = EMFILE;
    if (follower->count < MAX_PROCESSES)
        fd = remote_open_stream(&follower->address, text_string(&follower->command));
    if (fd < 0) {
        print_error("cannot watch the daemon: %s", socket_error_text(errno));
        follower->has_failed = true;
        return;
    }
    follower->sockets[follower->count] = (struct pollfd){fd, .events = POLLIN};
    follower->inputs[follower->count++] = (struct input){0};
}

static void drop_process(struct follower *follower, size_t index)
{
    close(follower->sockets[index].fd);
    text_free(&follower->inputs[index].line);
    follower->count--;
    follower->sockets[index] = follower->sockets[follower->count];
    follower->inputs[index] = follower->inputs[follower->count];
}

/* Notices go to stderr, so that a filter on the output cannot hide them. */
static void print_notice(struct slice line, const char *prefix)
{
    fflush(stdout);
    fprintf(stderr, "evenkeel: %.*s", SLICE_ARGS(slice_from(line, strlen(prefix))));
}

static void handle_line(struct follower *follower, struct input *input)
{
    struct slice line = text_slice(&input->line);
    if (slice_starts_with(line, ADMIN_ERROR)) {
        print_notice(line, ADMIN_ERROR);
        follower->has_failed = true;
    } else if (slice_is(line, ADMIN_STREAM_END)) {
        input->has_sent_all = true;
    } else if (slice_starts_with(line, TAIL_NOTICE)) {
        print_notice(line, TAIL_NOTICE);
        input->is_watching = true;
        if (slice_is(line, TAIL_UPGRADE_NOTICE)) {
            input->has_successor = true;
            follow_current_process(follower);
        }
    } else {
        fwrite(line.data, 1, line.length, stdout);
        follower->lines_left--;
    }
    text_clear(&input->line);
}

/* Returns false once the process has closed its socket. */
static bool read_from(struct follower *follower, size_t index)
{
    char buffer[65536];
    ssize_t length = recv(follower->sockets[index].fd, buffer, sizeof buffer, 0);
    if (length <= 0)
        return length < 0 && errno == EINTR;

    struct text *line = &follower->inputs[index].line;
    for (struct slice rest = {buffer, length}; rest.length > 0 && follower->lines_left > 0;) {
        size_t size = MIN(slice_length_before(rest, "\n") + 1, rest.length);
        text_add(line, (struct slice){rest.data, size});
        rest = slice_from(rest, size);
        if (!line->failed && line->data[line->length - 1] == '\n')
            handle_line(follower, &follower->inputs[index]);
    }
    if (line->failed) {
        print_error("out of memory");
        follower->has_failed = true;
    }
    return !line->failed;
}

/* A process that exits does not wait for a watcher that is behind. What is lost then may include
 * the notice of an upgrade. */
static void handle_close(struct follower *follower, size_t index)
{
    struct input input = follower->inputs[index];
    drop_process(follower, index);
    if (input.has_sent_all || follower->has_failed)
        return;
    if (!input.is_watching) {
        follower->has_failed =
            !print_error("the daemon closed the connection without an answer; see its log");
        return;
    }
    fflush(stdout);
    print_error("the connection to the daemon was cut, so some requests may be missing");
    if (!input.has_successor)
        follow_current_process(follower);
}

static void follow(struct follower *follower)
{
    follow_current_process(follower);
    while (follower->count > 0 && follower->lines_left > 0 && fflush(stdout) == 0) {
        if (poll(follower->sockets, follower->count, -1) < 0 && errno != EINTR) {
            print_error("cannot wait for the daemon: %s", strerror(errno));
            follower->has_failed = true;
            return;
        }
        for (size_t i = follower->count; i-- > 0;) {
            if (follower->sockets[i].revents != 0 && !read_from(follower, i))
                handle_close(follower, i);
        }
    }
    if (follower->count == 0 && !follower->has_failed)
        print_error("the daemon has stopped");
}

static void write_command(const struct invocation *invocation, struct text *command)
{
    static const char *const conditions[] = {"listener", "route",  "pool",   "backend",
                                             "status",   "reason", "client", "slower"};
    struct text word = {0};
    text_add_string(command, flag_value(invocation, "json") ? "tail json" : "tail");
    for (size_t i = 0; i < LENGTH_OF(conditions); i++) {
        const char *value = flag_value(invocation, conditions[i]);
        if (!value)
            continue;
        text_clear(&word);
        text_printf(&word, "%s=%s", conditions[i], value);
        words_add(command, text_string(&word));
        command->failed |= word.failed;
    }
    text_add_string(command, "\n");
    text_free(&word);
}

/* Only the last value would count, and the others would seem to match nothing. */
static const char *repeated_flag(const struct invocation *invocation)
{
    ARRAY_EACH (given, invocation->flags) {
        if (given->flag->value_name && flag_value(invocation, given->flag->name) != given->value)
            return given->flag->name;
    }
    return NULL;
}

static enum exit_status tail(const struct invocation *invocation)
{
    struct follower follower = {.lines_left = UINT64_MAX};
    const char *count = flag_value(invocation, "count");
    if (count && (!slice_to_number(slice_of(count), &follower.lines_left) || !follower.lines_left))
        return usage_error(invocation->command, "--count needs a number from 1 up");
    if (repeated_flag(invocation))
        return usage_error(invocation->command, "--%s may be given only once",
                           repeated_flag(invocation));
    if (!remote_find(invocation, &follower.address))
        return EXIT_FAILED;

    write_command(invocation, &follower.command);
    if (follower.command.failed)
        follower.has_failed = !print_error("out of memory");
    else
        follow(&follower);
    while (follower.count > 0)
        drop_process(&follower, 0);
    text_free(&follower.command);
    return follower.has_failed ? EXIT_FAILED : EXIT_DONE;
}

const struct command tail_command = {
    .name = "tail",
    .synopsis = "[-s SOCKET | -c FILE] [--route R] [--status 5xx] [--client IP] [OPTION]...",
    .summary = "Show the running daemon's requests as they end",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"listener", 0, "NAME", "Only requests of this listener"},
            {"route", 0, "NAME", "Only requests of this route, or of the routes within it"},
            {"pool", 0, "NAME", "Only requests that went to this pool"},
            {"backend", 0, "NAME", "Only requests that tried this backend"},
            {"status", 0, "LIST", "Only these statuses, such as 503, 5xx, 429,5xx or none"},
            {"reason", 0, "REASON", "Only requests that ended so, such as backend_timeout"},
            {"client", 0, "IP", "Only requests from this address or network"},
            {"slower", 0, "DURATION", "Only requests that took at least this long"},
            {"count", 'n', "N", "Stop after N requests"},
            {"json", 0, NULL, "Print the access log's JSON"},
            {0},
        },
    .run = tail,
};
