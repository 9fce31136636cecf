/* Answers a client from a sliced object (cache/slicing.h). Each slice is looked up in turn, and
 * those that are missing are fetched in runs. The response begins only once its first slice is at
 * hand, so that most failures can still be answered properly. For the client's worker. */
#pragma once

#include "proxy/http/handlers/cache/deliver.h"
#include "proxy/http/handlers/cache/fetch.h"

struct sliced_delivery {
    struct cache_delivery *delivery;
    const struct cache_request *request;
    struct object *object;
    struct slicing slicing;
    struct version_lease lease;
    struct http_head *head; /* to deliver; in the exchange's arena */
    struct freshness freshness;
    struct byte_range wanted; /* what is left of it, whenever a slice is opened */

    struct fetch *fetch; /* the last that this client began, for as long as it runs */
    bool has_own_fill;   /* the reader is in a fill that `fetch` was begun for */
    bool has_slice;      /* the reader has bytes to read, or will have */
    bool is_passing;     /* slices that are missing are not stored */
    bool may_fetch;
    bool is_declined; /* the request is for several ranges, or needs slices that it may not fetch */
    unsigned failures; /* since the last byte that was delivered */
};

/* `head` and `freshness` are the object's, or those of its renewal. Returns NULL if out of memory.
 */
struct sliced_delivery *sliced_delivery_begin(struct cache_delivery *delivery,
                                              const struct query *query,
                                              const struct cache_request *request,
                                              struct object *object, const struct http_head *head,
                                              const struct freshness *freshness);

/* Takes the client's first slices from the response that brought the object, if it has them.
 * Returns whether the fetch should go on. */
bool sliced_delivery_adopt(struct sliced_delivery *sliced, struct fetch *fetch,
                           const struct store_result *result, const struct piece *first);

/* Delivers what it can. Returns false if the response has not begun, and its first slice cannot be
 * had or `is_declined` is set. After a later failure it ends the exchange. */
bool sliced_delivery_advance(struct sliced_delivery *sliced);

void sliced_delivery_end(struct sliced_delivery *sliced);
