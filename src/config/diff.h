/* Lists the differences between two configurations, one line for each setting. Any thread. */
#pragma once

#include "config/config.h"

void config_diff(const struct config *old, const struct config *new, struct text *out);

/* The same for the status page, which anyone may read. It also leaves out the values of free text,
 * such as a body or a URL's query, since a token may be written there. */
void config_diff_public(const struct config *old, const struct config *new, struct text *out);
