/* Selection sampling: exactly `part` of every `whole` items, and any such set as likely as another.
 * Any number of threads may share one. A zeroed selection is ready. */
#pragma once

#include <stdatomic.h>

#include "base/random.h"
#include "base/units.h"

struct sampler {
    _Atomic uint64_t progress; /* seen and taken in this round */
};

bool sampler_accepts(struct sampler *sampler, struct fraction fraction, struct random *random);
