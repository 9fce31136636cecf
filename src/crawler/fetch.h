/* The crawl's HTTP client. It sends one GET at a time through the daemon's listeners, no faster
 * than --rate, and reuses its connection. Only the main thread may call it. */
#pragma once

#include "crawler/cache_result.h"
#include "crawler/connection.h"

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
    bool is_unreachable; /* the connect failed, so further requests would too */
    unsigned status;
    enum cache_result cache_result;
    bool has_length;
    bool varies_by_encoding;
    nanos retry_after;
    struct text location; /* a redirect's target, as an absolute URL */
    struct text body;     /* decompressed */
    bool is_truncated;    /* the body was longer than `max_body` */
};

/* Retries a few times after a 429. Free the result with fetched_free. */
struct fetched fetch(struct fetcher *fetcher, const struct fetch_params *params);
void fetched_free(struct fetched *fetched);
void fetcher_free(struct fetcher *fetcher);

static inline bool has_failed(const struct fetched *fetched)
{
    return fetched->problem.length > 0 || fetched->problem.failed;
}
