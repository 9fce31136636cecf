/* Decides what the cache makes of an origin's response, and begins to store it. For one worker. */
#pragma once

#include "cache/cache.h"
#include "cache/fill.h"
#include "cache/policy.h"
#include "cache/slicing.h"
#include "upstream/message.h"

/* A request whose response may be stored. */
struct cache_store {
    struct cache *cache;
    struct fill *fill;    /* NULL once it is complete or aborted */
    struct object *stale; /* the stored object that the response would replace, or NULL */
    struct slice key;
    uint64_t hash;
    uint64_t source;
    struct http_head asked; /* the request before any change to its conditions, for Vary */
    struct cache_request request;
    bool asks_for_all;    /* the client's conditions and Range were left out */
    bool asks_for_slices; /* but the request has a Range for the slices of the client's */
    bool is_validating;   /* the request has the stale object's validators */
    struct arena *arena;
};

/* Makes the request one whose response can be stored: for the whole object, and conditional only on
 * the stale object having changed. */
void cache_store_prepare_request(struct cache_store *store, struct http_head *request);

/* After that, narrows the request to the slices of the client's Range, if the response may turn out
 * to be large. */
void cache_store_ask_for_slices(struct cache_store *store, struct http_head *request);

/* Gives a request a Range. An end of INT64_MAX or more leaves the range open. */
void request_set_range(struct http_head *request, struct byte_range range, struct arena *arena);

struct store_result {
    enum {
        STORE_UNCACHEABLE,
        STORE_NOT_ADMITTED, /* the response may be cached, but the cache did not take it */
        STORE_BEGUN, /* the caller now writes the body to the fill, starting with this piece */
        STORE_REVALIDATED, /* the stale object's body is still good */
        STORE_SLICED, /* the caller takes what it wants of the body, and calls cache_store_sliced */
        STORE_NEEDS_WHOLE, /* the response is a part of a body that is too small for slices */
        STORE_OUTDATED, /* a 304 described another version than the stored slices, so ask again */
    } kind;

    /* For STORE_BEGUN and STORE_SLICED. The caller releases the object. */
    struct object *object;
    uint64_t length;        /* UINT64_MAX if it is not known yet */
    bool fits;              /* if false, the body only passes through the fill to its readers */
    struct byte_range sent; /* the bytes that a response for a sliced object has */

    /* For STORE_REVALIDATED: the stale object's head, updated from the 304. */
    struct http_parsed merged;
    struct freshness freshness;
};

struct store_options {
    bool is_private;             /* the response is for one client alone, whatever it says */
    bool wants_range;            /* use the fill even for a body that is too large to store */
    struct cache_reader *reader; /* joins the fill as it begins; may be NULL */
};

/* Takes the piece with the final head. Unless the result is STORE_BEGUN or STORE_SLICED, the fill
 * is then over. A 206 that answers `asks_for_slices` is made into the head of a 200. */
void cache_store_begin(struct cache_store *store, const struct piece *first,
                       struct store_options options, struct store_result *result);

/* Stores the object of a STORE_SLICED, which ends the fill. */
void cache_store_sliced(struct cache_store *store, struct object *object);

/* Does nothing if the fill is over already. */
void cache_store_abort(struct cache_store *store, enum fill_state state);

/* Whether a stale object may stand in for a response with this status (RFC 5861). */
static inline bool status_is_origin_error(unsigned status)
{
    return status == 500 || (status >= 502 && status <= 504);
}

/* Removes what a request with an unsafe method may have changed (RFC 9111, 4.4). `response` is NULL
 * if none came, in which case the origin may have acted all the same. */
void cache_invalidate_after(struct cache *cache, struct slice key, struct slice method,
                            const struct http_head *response);
