/* The terminal that `stats --watch` draws on, and the signals that end or disturb it. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

struct screen_size {
    size_t rows;
    size_t columns;
};

bool screen_is_available(void);

/* From here on, the signals that end a program put the terminal back and exit with 0. */
void screen_begin(bool takes_terminal);
void screen_end(void);

/* False if a resize or a return from suspension cut it short. */
bool screen_wait(nanos time);

struct screen_size screen_size(void);
size_t screen_count_lines(struct slice frame);

/* Cuts the frame to size, and colours the lines that start with '!'. */
void screen_draw(struct slice frame, struct screen_size size);
