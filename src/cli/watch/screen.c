#include "cli/watch/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/utf8.h"

/* ENTER switches to the alternate screen, hides the cursor, and turns off line wrapping, which
 * double-width characters would otherwise cause. LEAVE undoes that. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"
#define RED "\033[31m"
#define PLAIN "\033[m"

static volatile sig_atomic_t has_terminal;
static sigset_t blocked_while_waiting;

/* This function is safe to call in a signal handler. */
static void send_codes(const char *codes)
{
    if (has_terminal && write(STDOUT_FILENO, codes, strlen(codes)) < 0)
        has_terminal = false;
}

static void on_quit(int number UNUSED)
{
    send_codes(LEAVE);
    _exit(EXIT_SUCCESS);
}

static void on_suspend(int number UNUSED)
{
    int error = errno;
    send_codes(LEAVE);
    raise(SIGSTOP);
    send_codes(ENTER);
    errno = error;
}

static void on_resize(int number UNUSED)
{
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

bool screen_is_available(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

void screen_begin(bool takes_terminal)
{
    /* A suspend or a resize garbles the screen. Both signals are therefore blocked except in
     * screen_wait, after which the caller redraws. */
    sigset_t deferred;
    sigemptyset(&deferred);
    sigaddset(&deferred, SIGTSTP);
    sigaddset(&deferred, SIGWINCH);
    sigprocmask(SIG_BLOCK, takes_terminal ? &deferred : NULL, &blocked_while_waiting);
    has_terminal = takes_terminal;
    handle(SIGINT, on_quit);
    handle(SIGTERM, on_quit);
    handle(SIGPIPE, SIG_IGN);
    if (!takes_terminal)
        return;
    handle(SIGHUP, on_quit);
    handle(SIGQUIT, on_quit);
    handle(SIGTSTP, on_suspend);
    handle(SIGWINCH, on_resize);
    send_codes(ENTER);
}

void screen_end(void)
{
    send_codes(LEAVE);
    has_terminal = false;
}

bool screen_wait(nanos time)
{
    struct timespec span = {time / SECOND, time % SECOND};
    return ppoll(NULL, 0, &span, &blocked_while_waiting) == 0;
}

struct screen_size screen_size(void)
{
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_row || !window.ws_col)
        return (struct screen_size){24, 80};
    return (struct screen_size){window.ws_row, window.ws_col};
}

size_t screen_count_lines(struct slice frame)
{
    size_t count = 0;
    for (; frame.length > 0; count++)
        slice_split(&frame, '\n');
    return count;
}

static void add_line(struct text *out, struct slice line, size_t columns)
{
    const char *no_colour = getenv("NO_COLOR");
    bool is_red = slice_starts_with(line, "!") && !(no_colour && *no_colour);
    line.length -= utf8_skip(line, columns).length;
    text_printf(out, "%s%.*s%s", is_red ? RED : "", SLICE_ARGS(line), is_red ? PLAIN : "");
}

void screen_draw(struct slice frame, struct screen_size size)
{
    struct text out = {0};
    text_add_string(&out, HOME);
    size_t row = 1;
    for (; row <= size.rows && frame.length > 0; row++) {
        text_add_string(&out, row > 1 ? "\r\n" ERASE_LINE : ERASE_LINE);
        struct slice line = slice_split(&frame, '\n');
        bool is_cut = row > 1 && row == size.rows && frame.length > 0;
        add_line(&out, is_cut ? slice_of("(more in a taller window)") : line, size.columns);
    }
    if (row <= size.rows)
        text_add_string(&out, "\r\n" ERASE_BELOW);
    fputs(text_string(&out), stdout);
    text_free(&out);
}
