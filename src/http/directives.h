/* Parses Cache-Control and fields with the same syntax (RFC 9111, 5.2). Malformed or contradictory
 * directives are read in the way that caches least. Any thread may call these. */
#pragma once

#include "http/head.h"

#define NOT_GIVEN (-1)

/* RFC 9111, 1.2.2. */
#define MAX_DELTA_SECONDS 2147483648

struct directives {
    bool has_any;
    bool is_public;
    bool is_private;
    bool no_store;
    bool no_cache;
    bool no_transform;
    bool must_revalidate;
    bool proxy_revalidate;
    bool must_understand;
    bool only_if_cached;

    /* In seconds, or NOT_GIVEN. */
    int64_t max_age;
    int64_t s_maxage;
    int64_t stale_while_revalidate;
    int64_t stale_if_error;
    int64_t max_stale;
    int64_t min_fresh;
};

struct directives directives_parse(const struct http_head *head, const char *field_name);

/* Parses a string of digits, capped at MAX_DELTA_SECONDS. Returns NOT_GIVEN for anything else. */
int64_t delta_seconds(struct slice text);
