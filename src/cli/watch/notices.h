/* The lines at the top of `stats --watch`: the headline, and what is wrong with the daemon. Only
 * the main thread calls these. */
#pragma once

#include "cli/watch/view.h"

void notices_render(const struct watch_view *view, struct text *out);
