/* The cache's part in an exchange, for the files that share it. A request is answered from a stored
 * object, or waits for another's fetch, or goes to the origin. A response that will be stored is
 * handed to an errand, so that no one client's pace or leaving holds up the others. */
#pragma once

#include "cache/fill.h"
#include "http/conditions.h"
#include "proxy/http/exchange/state.h"

enum caching_step {
    CACHING_FORWARDS,
    CACHING_WAITS,
    CACHING_FEEDS,    /* only an errand does */
    CACHING_MEASURES, /* it waits for a response's length, to answer with a range */
    CACHING_REPLAYS,
};

struct range_wait {
    struct exchange *exchange;
    struct byte_range range;
    struct body *copy; /* of the range, once the whole will not be at hand in time */
    struct timer timer;
    bool is_offered; /* by Accept-Ranges */
};

struct caching {
    struct exchange *exchange;
    struct cache *cache; /* held, since a response outlives its generation */
    enum caching_step step;
    enum cache_counter result;
    const char *why_forwarded; /* in the words of Cache-Status; NULL if it was not */
    unsigned origin_status;
    unsigned lookups;

    struct http_head asked; /* before any change to its conditions */
    struct query query;
    struct cache_request cache_request;
    struct object *stale;
    struct fill *fill; /* that it is to feed */
    bool is_validating;
    bool asks_for_all;   /* the client's conditions and range were left out */
    bool has_sent_range; /* to the origin, or will; so a 200 means that it serves none */
    bool is_stored;

    struct cache_reader reader;
    uint64_t end;           /* of what is replayed; UINT64_MAX while that is not known */
    bool has_only_range;    /* the reader's body is the range, not the whole */
    bool is_length_overdue; /* it stays set, so a second fetch is not waited for again */
    struct range_wait *range_wait;
    struct purge_job *purge;
};

/* caching.c */
void caching_add_status(struct exchange *exchange, struct http_head *head, int64_t ttl);
void caching_add_loop_guard(struct exchange *exchange);
void caching_give_up(struct caching *caching, enum fill_state why);

/* Leaves a fetch of the whole object, and asks again with the client's range. */
void caching_ask_for_range(struct exchange *exchange);

/* Answers from the stale object, if that may stand in for an error. */
bool caching_fall_back(struct exchange *exchange);

/* keep.c: makes the request one whose answer can be stored. */
void cache_store_prepare_request(struct exchange *exchange);
void cache_store_invalidate(struct exchange *exchange, const struct http_head *response);

/* fetch.c: an errand takes over the fill, and the request if that is on its way. NULL if
 * none can. */
struct exchange *fetch_start(struct exchange *exchange);
void fetch_take_attempt(struct exchange *fetcher, struct exchange *exchange);

/* replay.c: begins a response from `reader`, whose whole length is `length` or UINT64_MAX. */
void cache_deliver_begin(struct exchange *exchange, struct http_parsed *stored,
                         const struct freshness *freshness, uint64_t length);
void cache_deliver_object(struct exchange *exchange, const struct object *object);
void cache_deliver_leave_compressed(struct exchange *exchange, struct slice copy);

/* range.c. Beginning to wait returns false unless the client wants a range of this response, whose
 * fill its reader has joined. */
bool range_applies(const struct caching *caching, const struct http_head *response);
bool range_begin_wait(struct exchange *exchange, const struct http_head *response);
void range_follow(struct exchange *exchange);
void range_end_wait(struct caching *caching);

/* purging.c: the PURGE method. */
void purging_begin(struct exchange *exchange);
void purging_leave(struct caching *caching);
