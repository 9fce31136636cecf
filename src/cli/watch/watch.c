#include "cli/watch/watch.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <stdio.h>

#include "cli/remote.h"
#include "cli/watch/rates.h"
#include "cli/watch/screen.h"
#include "cli/watch/view.h"

#define FEW_ROWS 3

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

static bool fits(const struct watch_view *view, size_t lines, struct text *frame)
{
    text_clear(frame);
    view_render(view, frame);
    return screen_count_lines(text_slice(frame)) <= lines;
}

/* Raises one of the view's bounds, at most to `most`, as far as the frame still fits. */
static void raise_bound(struct watch_view *view, size_t *bound, size_t most, size_t lines,
                        struct text *frame)
{
    size_t best = *bound;
    for (size_t too_many = most + 1; best + 1 < too_many;) {
        *bound = (best + too_many) / 2;
        *(fits(view, lines, frame) ? &best : &too_many) = *bound;
    }
    *bound = best;
}

/* The screen's lines go first to a few rows of each table, then to more pools, and then to more
 * rows. The healthiest rows and pools are the first to be left out. */
static void draw(struct watch_view *view)
{
    struct screen_size size = screen_size();
    struct text frame = {0};
    view->columns = size.columns;
    view->max_rows = FEW_ROWS;
    view->max_pools = FEW_ROWS;
    view->is_brief = false;
    view->is_brief = !fits(view, size.rows, &frame);
    view->max_rows = view->max_pools = 1;
    raise_bound(view, &view->max_rows, MAX(FEW_ROWS, size.rows / 10), size.rows, &frame);
    raise_bound(view, &view->max_pools, size.rows, size.rows, &frame);
    raise_bound(view, &view->max_rows, size.rows, size.rows, &frame);
    text_clear(&frame);
    view_render(view, &frame);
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
    struct watch watch = {
        .daemon = daemon,
        .raw_line = raw_line,
        .view = {.columns = SIZE_MAX, .max_rows = SIZE_MAX, .max_pools = SIZE_MAX}};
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
