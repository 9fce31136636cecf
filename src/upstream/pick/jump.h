/* Lamping and Veach's jump consistent hash. */
#pragma once

#include <stdint.h>

/* A bucket from 0 to buckets - 1. */
int32_t jump_hash(uint64_t key, int32_t buckets);
