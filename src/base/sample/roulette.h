/* Roulette-wheel selection: picks an index with a probability proportional to its weight. Any
 * thread may call it. */
#pragma once

#include <stddef.h>

#include "base/random.h"

/* `totals` are the running totals of the weights. The last must be above 0. */
size_t roulette_spin(const uint64_t *totals, size_t count, struct random *random);
