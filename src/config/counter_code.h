/* The base-62 numbers that are the codes of short links, so that loading can check `first_code`.
 * Any thread may call this. */
#pragma once

#include "base/slice.h"

#define CODE_DIGITS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define CODE_BASE 62
#define MAX_COUNTER_CODE_LENGTH 6

/* Returns false if no counter gives `code`. */
bool counter_code_parse(struct slice code, uint64_t *number);
