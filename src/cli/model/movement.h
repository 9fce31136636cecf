/* Reports, for `plan`, how many keys a change to a pool would move to another backend. Only the
 * main thread calls it. */
#pragma once

#include "base/json.h"
#include "cli/model/model.h"

/* Covers each pool that both have, and that places by key in `old`. If `keys` is empty, makes up
 * enough keys to measure shares to a few tenths of a percent. With `json`, adds an object to it for
 * each pool, and otherwise adds text to `out`. */
void movement_report(const struct generation *old, const struct generation *new,
                     const slice_list *keys, struct json_writer *json, struct text *out);

/* Whether both take the same value from a request. */
bool keys_are_alike(const struct key_source *a, const struct key_source *b);
