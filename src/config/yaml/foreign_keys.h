/* Knows which key does the job of a directive of nginx or HAProxy. Any thread. */
#pragma once

struct foreign_key {
    const char *directive;
    const char *key;
    const char *example; /* of the key's value */
};

/* Returns NULL if the directive is unknown. */
const struct foreign_key *find_foreign_key(const char *directive);
