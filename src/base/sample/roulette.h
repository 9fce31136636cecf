/* A roulette wheel: each pocket is as wide as its weight. */
#pragma once

#include <stddef.h>

#include "base/random.h"

/* `edges` are the running totals of the weights, and the last is over 0. */
size_t roulette_spin(const uint64_t *totals, size_t count, struct random *random);
