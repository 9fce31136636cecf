/* Apache's variant of MD5 crypt, which is htpasswd's default and which libcrypt lacks. Any thread
 * may call this. */
#pragma once

#include "base/slice.h"

#define APR1_PREFIX "$apr1$"
#define APR1_MAX_SALT 8
#define APR1_SIZE (sizeof APR1_PREFIX + APR1_MAX_SALT + 1 + 22)

/* Writes the whole hash, from its prefix to a NUL. The salt has at most APR1_MAX_SALT bytes. */
void apr1_hash(struct slice password, struct slice salt, char out[APR1_SIZE]);
