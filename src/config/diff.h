/* Lists the differences between two configurations, one line for each setting. Any thread. */
#pragma once

#include "config/config.h"

void config_diff(const struct config *old, const struct config *new, struct text *out);
