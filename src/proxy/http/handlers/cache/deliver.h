/* Answers a client from the cache: from a stored object, or from a fill as it arrives. It handles
 * the client's conditions, Range and Accept-Encoding. For the client's worker. */
#pragma once

#include "proxy/http/handlers/cache/route.h"

/* What the Cache-Status header (RFC 9211), the counters and the log say of a request. */
struct cache_status {
    enum cache_counter result;
    const char *why_forwarded; /* the value of `fwd`, or NULL for a hit */
    unsigned origin_status;    /* 0 if the origin was not asked */
    bool is_stored;
    bool is_from_disk;
};

struct cache_delivery {
    struct exchange *exchange;
    const struct cached_route *route;
    struct http_head asked; /* the request, as it came to the cache */
    struct cache_status status;
    struct cache_reader reader;
    struct version_lease *lease; /* on a sliced object's slices, until the last piece; or NULL */

    uint64_t start;      /* the offset in the response's body of what the reader reads */
    uint64_t end;        /* where delivery is to stop; UINT64_MAX while that is not known */
    bool has_only_range; /* the reader's body is just the range that was asked for */
    bool is_sliced;      /* the reader has one slice at a time; see sliced.h */
    bool needs_slice;    /* it has come to the end of that slice, or of what arrived of it */
    bool has_begun;
    bool owes_spare; /* a fetch took the client's spare descriptor with it */
    enum {
        FILE_FD_NONE,
        FILE_FD_SPARE, /* the one that is set aside for the client's backend */
        FILE_FD_EXTRA
    } file_fd; /* what accounts for the descriptor of the object's file */
};

static inline uint64_t cache_delivery_position(const struct cache_delivery *delivery)
{
    return delivery->start + delivery->reader.position;
}

/* The spare stays taken after its fetch has ended, until the request needs it again or ends.
 * Otherwise one client could use it to leave behind any number of fetches. */
void cache_delivery_return_spare(struct cache_delivery *delivery);

void cache_delivery_return_lease(struct cache_delivery *delivery);

/* Call this before keeping a body. If that is in a file, reserves a descriptor for it, or returns
 * false. One reservation serves for one file after another, until it is released. */
bool cache_delivery_reserve_fd(struct cache_delivery *delivery, const struct body *body);
void cache_delivery_release_fd(struct cache_delivery *delivery);

/* Delivers the head, and the start of the reader's body. `length` is that of the whole body, or
 * UINT64_MAX if it is not known yet. */
void cache_deliver_begin(struct cache_delivery *delivery, struct http_head *head,
                         const struct freshness *freshness, uint64_t length);

/* The same, for a stored object. */
void cache_deliver_object(struct cache_delivery *delivery, const struct object *object, nanos now);

/* Delivers more of the body, and ends the exchange after the last of it. */
void cache_deliver_more(struct cache_delivery *delivery);

/* Adds Cache-Status. `ttl` is shown only once delivery from the cache has begun. */
void cache_add_status(const struct cache_delivery *delivery, struct http_head *head, int64_t ttl);
