/* A log holds no API keys, and no header that is known to match a regex. These functions edit a
 * loaded configuration so that made-up values stand in for those. The same key or regex gets the
 * same stand-in in every file. Only the main thread may call them. */
#pragma once

#include "config/config.h"

struct stand_in {
    char string[sizeof "~0123456789abcdef~"];
};

struct stand_in_key {
    struct stand_in text;
    const struct application_config *owner;
};

typedef ARRAY_OF(struct stand_in_key) stand_in_keys;

/* Call this once, before the configuration is put to use. The keys are in its arena, in the order
 * of their owners. Returns false if memory ran out. */
bool stand_ins_add(struct config *config, stand_in_keys *keys);

/* A value that the regex of a header or a cookie now matches. Several such values in a row match
 * each of their regexes. */
struct stand_in stand_in_for_regex(const struct regex_pattern *regex);
