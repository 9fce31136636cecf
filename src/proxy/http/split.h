/* What split.c tells other steps, besides the split_next of steps.h. */
#pragma once

#include "proxy/http/exchange/state.h"

/* The pool that split_next would give first, if the request has a say in that by a valid sticky
 * cookie or by its split_key. NULL if it has none. It uses up no turn and notes no try. */
const struct pool *split_chosen_by_request(struct exchange *exchange);
