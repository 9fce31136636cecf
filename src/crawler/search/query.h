/* What an operator searches for: a list of phrases, most of which are one word long. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"

#define MAX_PHRASES 32
#define MAX_PHRASE_TOKENS 128

struct phrase {
    struct slice typed;
    ARRAY_OF(uint64_t) tokens; /* their hashes */
};

struct query {
    struct phrase phrases[MAX_PHRASES];
    size_t count;
};

/* Each argument is a phrase. Double quotes also make one, of several arguments or of a part of one.
 * Nothing else has a meaning. Returns NULL, or what is wrong with the arguments. */
const char *query_parse(char *const *arguments, size_t count, struct arena *arena,
                        struct query *query);
