/* Reports, for `plan`, how many keys a change to a pool would move to another backend. Only the
 * main thread calls it. */
#pragma once

#include "cli/model/model.h"

/* If `keys` is empty, makes up enough keys to measure shares to a few tenths of a percent. */
void movement_report(const struct pool *before, const struct pool *after, const slice_list *keys,
                     struct text *out);
