/* SHA-256, for values that an outsider must not be able to forge or reverse. Any thread may call
 * these. */
#pragma once

#include "base/slice.h"

struct digest {
    unsigned char bytes[32];
};

struct digest digest_of(struct slice bytes);

static inline struct slice digest_slice(const struct digest *digest)
{
    return (struct slice){(const char *)digest->bytes, sizeof digest->bytes};
}
