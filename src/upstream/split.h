/* Chooses among the pools of a split. Any worker may call these. */
#pragma once

#include "upstream/pool/selection.h"
#include "upstream/target.h"

/* Returns the next pool to try and marks it as tried, or returns NULL if none is left.
 *
 * With `may_divert`, a request's first try may go to another pool than its own, to find out whether
 * a failing backend or the request is at fault. `selection` then records the comparison. */
const struct pool *split_next(struct pool_choice *choice, struct selection *selection,
                              bool may_divert, nanos now);

/* The pool that a sticky cookie or the split_key of the request selects, or NULL if the request has
 * neither. Asking does not advance the rotation. */
const struct pool *split_chosen_by_request(const struct pool_choice *choice, nanos now);
