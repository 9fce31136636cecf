/* One GET at a time through the daemon's listeners, at a pace, over a connection that is kept. */
#pragma once

#include "cli/warm/cache_result.h"
#include "cli/warm/connection.h"

struct fetcher {
    const char *cache;
    struct warm_listeners listeners;
    nanos interval;
    nanos timeout;

    nanos next_request_at;
    struct warm_conn conn;
};

struct fetch_params {
    struct slice url;
    const char *encoding; /* NULL for no Accept-Encoding */
    enum {
        KEEP_NOTHING,
        KEEP_HTML,
        KEEP_ANYTHING,
    } keep;
    size_t max_body; /* bytes of the body to keep */
};

struct fetched {
    struct text problem; /* empty if a whole response came, with a status below 400 */
    bool is_unreachable; /* so further requests would fail as well */
    unsigned status;
    enum cache_result cache_result;
    bool has_length;
    bool varies_by_encoding;
    nanos retry_after;
    struct text location; /* of a redirect, resolved */
    struct text body;     /* unpacked */
    bool is_truncated;    /* at `most` */
};

/* Free the result with fetched_free. */
struct fetched fetch(struct fetcher *fetcher, const struct fetch_params *params);
void fetched_free(struct fetched *fetched);
void fetcher_free(struct fetcher *fetcher);

static inline bool has_failed(const struct fetched *fetched)
{
    return fetched->problem.length > 0 || fetched->problem.failed;
}
