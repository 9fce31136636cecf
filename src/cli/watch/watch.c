#include "cli/watch/watch.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <stdio.h>

#include "cli/remote.h"
#include "cli/watch/rates.h"
#include "cli/watch/screen.h"
#include "cli/watch/view.h"

struct watch {
    const struct address *daemon;
    const char *raw_line;
    bool has_screen;
    struct text reply;
    struct watch_view view;
};

static const char *parse_stats(struct watch *watch)
{
    json_t *stats =
        json_loadb(watch->reply.data, watch->reply.length, JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_object(stats)) {
        json_decref(stats);
        return "its answer is not whole";
    }
    rates_derive(stats, watch->view.lost ? NULL : watch->view.stats);
    json_decref(watch->view.stats);
    watch->view.stats = stats;
    return NULL;
}

static void poll_daemon(struct watch *watch)
{
    const char *line = watch->raw_line ? watch->raw_line : "stats json\n";
    const char *lost = remote_poll(watch->daemon, line, &watch->reply);
    if (!lost && !watch->raw_line)
        lost = parse_stats(watch);
    if (lost && !watch->view.lost && !watch->has_screen)
        print_error("lost contact with the daemon: %s; still trying", lost);
    watch->view.lost = lost;
    if (!lost)
        watch->view.seen_at = clock_wall();
}

static size_t render_with(struct watch_view *view, size_t max_rows, struct text *frame)
{
    view->max_rows = max_rows;
    text_clear(frame);
    view_render(view, frame);
    return screen_count_lines(text_slice(frame));
}

/* Searches for the most rows per table that fit on the screen. The healthiest rows are the first to
 * be left out. */
static void draw(struct watch_view *view)
{
    struct screen_size size = screen_size();
    struct text frame = {0};
    view->columns = size.columns;
    size_t rows = 1;
    for (size_t too_many = size.rows; rows + 1 < too_many;) {
        size_t middle = (rows + too_many) / 2;
        *(render_with(view, middle, &frame) <= size.rows ? &rows : &too_many) = middle;
    }
    render_with(view, rows, &frame);
    screen_draw(text_slice(&frame), size);
    text_free(&frame);
}

static bool show(struct watch *watch)
{
    if (watch->has_screen) {
        draw(&watch->view);
    } else if (!watch->view.lost) {
        if (!watch->raw_line) {
            text_clear(&watch->reply);
            view_render(&watch->view, &watch->reply);
            text_add_string(&watch->reply, "\n");
        }
        fputs(text_string(&watch->reply), stdout);
    }
    return fflush(stdout) == 0 && !ferror(stdout);
}

static bool show_until(struct watch *watch, nanos deadline)
{
    bool is_shown = show(watch);
    for (nanos left; is_shown && (left = deadline - clock_now()) > 0;) {
        if (!screen_wait(left) && watch->has_screen)
            is_shown = show(watch);
    }
    return is_shown;
}

enum exit_status watch_run(const struct address *daemon, const char *raw_line, nanos interval)
{
    struct watch watch = {.daemon = daemon,
                          .raw_line = raw_line,
                          .view = {.columns = SIZE_MAX, .max_rows = SIZE_MAX}};
    watch.view.has_unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    watch.has_screen = !raw_line && screen_is_available();
    screen_begin(watch.has_screen);
    do
        poll_daemon(&watch);
    while (show_until(&watch, clock_now() + interval));

    int error = errno;
    clearerr(stdout);
    screen_end();
    json_decref(watch.view.stats);
    text_free(&watch.reply);
    return error == EPIPE ? EXIT_DONE : fail("cannot write to stdout: %s", strerror(error));
}
