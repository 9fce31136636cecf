/* Parses the keys and bounds of the range picker. Any thread may call this. */
#pragma once

#include "upstream/pick/picker.h"

/* Accepts decimal digits, or an IPv4 address as its 32 bits. */
bool range_number_of(struct slice text, uint64_t *number);
