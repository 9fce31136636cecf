/* Knows which key does the job of a directive of nginx or HAProxy. Any thread. */
#pragma once

#include <stdbool.h>

struct foreign_key {
    const char *directive;
    const char *key;
    const char *example; /* of the key's value */
    bool is_top_level;
};

/* Returns NULL if the directive is unknown. */
const struct foreign_key *find_foreign_key(const char *directive);
