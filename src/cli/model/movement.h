/* How a change to a pool that places by key would move its keys. */
#pragma once

#include "cli/model/model.h"

/* With no keys it makes up enough for shares within a few tenths of a percent. */
void movement_report(const struct pool *before, const struct pool *after, const slice_list *keys,
                     struct text *out);
