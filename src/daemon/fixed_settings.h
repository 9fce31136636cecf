/* The settings that a running daemon cannot change. For the control thread. */
#pragma once

#include "config/config.h"

#define FIXED_SETTINGS 5

/* As they were at the start. Zeroed, it takes them from the first file that it is shown. */
struct fixed_settings {
    struct text values[FIXED_SETTINGS];
    struct text shown[FIXED_SETTINGS]; /* the same, without the values of variables */
};

/* Replaces `differences` with a line for each that the file would have otherwise. */
void fixed_settings_compare(struct fixed_settings *current, const struct config *config,
                            struct text *differences);
void fixed_settings_free(struct fixed_settings *settings);
