/* Matches names against patterns in which * stands for any run of bytes. Any thread may call it. */
#pragma once

#include "base/slice.h"

/* `fold` maps each byte of both texts before they are compared, and may be NULL. Takes time
 * proportional to the product of the two lengths, at worst. */
bool wildcard_matches(struct slice pattern, struct slice name, char (*fold)(char c));
