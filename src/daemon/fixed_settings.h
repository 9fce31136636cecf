/* The settings that a running daemon cannot change. For the control thread. */
#pragma once

#include "config/config.h"

#define FIXED_SETTINGS 5

/* The values at startup. A zeroed struct takes them from the first configuration that it is
 * compared with. */
struct fixed_settings {
    struct text values[FIXED_SETTINGS];
    struct text shown[FIXED_SETTINGS]; /* the values with variables redacted */
};

/* Replaces `differences` with a line for each fixed setting that `config` would change. */
void fixed_settings_compare(struct fixed_settings *current, const struct config *config,
                            struct text *differences);
void fixed_settings_free(struct fixed_settings *settings);
