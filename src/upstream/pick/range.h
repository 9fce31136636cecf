/* The numbers that the range picker places. */
#pragma once

#include "upstream/pick/picker.h"

/* Decimal digits, or an IPv4 address as its 32 bits. */
bool range_number_of(struct slice text, uint64_t *number);
