/* Selection sampling: accepts exactly `part` of every `whole` items, with every such subset equally
 * likely. Any number of threads may share a sampler. A zeroed sampler is ready for use. */
#pragma once

#include <stdatomic.h>

#include "base/random.h"
#include "base/units.h"

struct sampler {
    _Atomic uint64_t progress; /* this round's items: seen in the high half, taken in the low */
};

bool sampler_accepts(struct sampler *sampler, struct fraction fraction, struct random *random);
