/* Lamping and Veach's jump consistent hash. Any thread may call it. */
#pragma once

#include <stdint.h>

/* Returns a bucket from 0 to buckets - 1. */
int32_t jump_hash(uint64_t key, int32_t buckets);
