/* Owns the terminal that `stats --watch` draws on, and handles the signals that end, suspend or
 * resize the display. Only the main thread may call these functions. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

struct screen_size {
    size_t rows;
    size_t columns;
};

bool screen_is_available(void);

/* After this call, a terminating signal restores the terminal and exits with status 0. */
void screen_begin(bool takes_terminal);
void screen_end(void);

/* Sleeps for `time`. Returns false if a resize or a resume after suspension ended the sleep
 * early. */
bool screen_wait(nanos time);

struct screen_size screen_size(void);
size_t screen_count_lines(struct slice frame);

/* Cuts the frame to size, and colours the lines that start with '!'. */
void screen_draw(struct slice frame, struct screen_size size);
