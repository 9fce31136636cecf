/* The crawl's HTTP client, on libcurl. It sends one GET at a time through the daemon's listeners,
 * no faster than --rate, and reuses its connection. Only the main thread may call it. */
#pragma once

#include <curl/curl.h>

#include "base/clock.h"
#include "crawler/cache_result.h"
#include "crawler/listeners.h"

struct fetcher {
    const char *cache; /* NULL if the crawl only indexes */
    struct warm_listeners listeners;
    nanos interval;
    nanos timeout;

    nanos next_request_at;
    CURL *curl;
};

enum body_kind {
    KIND_HTML = 1 << 0,
    KIND_PLAIN_TEXT = 1 << 1,
    KIND_OTHER = 1 << 2,
    KIND_ANY = KIND_HTML | KIND_PLAIN_TEXT | KIND_OTHER,
};

struct fetch_params {
    struct slice url;
    const char *encoding; /* NULL for no Accept-Encoding */
    unsigned keep;        /* the set of the kinds of body to keep */
    size_t max_body;      /* bytes of the body to keep */
};

struct fetched {
    struct text problem; /* empty if a whole response came, with a status below 400 */
    bool is_unreachable; /* the connect failed, so further requests would too */
    unsigned status;
    enum cache_result cache_result;
    bool has_length; /* the response gave its length, and was read to that end */
    bool varies_by_encoding;
    nanos retry_after;
    struct text location; /* a redirect's target, as an absolute URL */
    bool is_xhtml;
    struct text content_type;
    enum body_kind kind;
    bool has_body;     /* the status was 2xx, and the body was kept without a fault */
    struct text body;  /* decompressed */
    bool is_truncated; /* the body was longer than `max_body` */
};

/* Call this once the fields before `next_request_at` are set. Call fetcher_free even if it fails.
 */
bool fetcher_init(struct fetcher *fetcher);
void fetcher_free(struct fetcher *fetcher);

/* Retries a few times after a 429. Free the result with fetched_free. */
struct fetched fetch(struct fetcher *fetcher, const struct fetch_params *params);

/* Frees the texts, and leaves the other fields as they are. */
void fetched_free(struct fetched *fetched);

static inline bool is_not_found(const struct fetched *fetched)
{
    return fetched->status == 404 || fetched->status == 410;
}

static inline bool has_failed(const struct fetched *fetched)
{
    return fetched->problem.length > 0 || fetched->problem.failed;
}
