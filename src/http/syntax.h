/* The character classes of RFC 9110. Each function measures the run at the start of `bytes`. Any
 * thread may call these. */
#pragma once

#include "base/slice.h"

size_t http_token_length(struct slice bytes);

/* A field's value may hold tabs, but no other control characters. */
size_t http_value_length(struct slice bytes);

/* A target may hold anything but control characters and spaces. */
size_t http_target_length(struct slice bytes);

static inline bool http_is_token(struct slice bytes)
{
    return bytes.length > 0 && http_token_length(bytes) == bytes.length;
}
