#include "crawler/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

#define BAR_WIDTH 20
#define DEFAULT_COLUMNS 80
#define REDRAW_INTERVAL (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"

/* Returns the terminal's width, or 0 if stderr is not a terminal that can show a bar. */
static size_t columns(void)
{
    const char *kind = getenv("TERM");
    struct winsize size;
    if ((kind && strcmp(kind, "dumb") == 0) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS;
}

void progress_draw(struct progress *progress, size_t done, size_t total)
{
    nanos now = clock_now();
    bool is_due = !progress->is_drawn || now - progress->drawn_at >= REDRAW_INTERVAL;
    size_t width = is_due ? columns() : 0;
    if (width == 0)
        return;
    size_t filled = BAR_WIDTH * MIN(done, total) / MAX(total, 1);
    struct text line = {0};
    text_add_string(&line, "[");
    text_add_repeated(&line, '#', filled);
    text_add_repeated(&line, '-', BAR_WIDTH - filled);
    text_printf(&line, "] %zu/%zu, %zu stored, %zu failed", done, total,
                progress->counts[WARM_STORED], progress->counts[WARM_FAILED]);
    text_truncate(&line, width - 1); /* a line that wraps cannot be erased */
    fprintf(stderr, ERASE_LINE "%s", text_string(&line));
    text_free(&line);
    progress->is_drawn = true;
    progress->drawn_at = now;
}

void progress_erase(struct progress *progress)
{
    if (progress->is_drawn)
        fputs(ERASE_LINE, stderr);
    progress->is_drawn = false;
}

void progress_summarise(struct progress *progress)
{
    const size_t *counts = progress->counts;
    progress_erase(progress);
    printf("%zu stored, %zu already cached, %zu uncacheable, %zu failed\n", counts[WARM_STORED],
           counts[WARM_ALREADY], counts[WARM_UNCACHEABLE], counts[WARM_FAILED]);
}
