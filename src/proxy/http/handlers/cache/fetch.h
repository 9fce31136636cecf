/* A fetch is the subrequest that gets a fill its response from the origin.
 *
 * The client that missed owns the fetch until the response's head comes, since a response that may
 * not be stored is that client's alone. Otherwise the fetch then runs by itself, and the client
 * reads the fill like any other, so no client's pace or leaving holds up the rest.
 *
 * A fetch of slices writes to one fill after another. Between them it waits for a reader, for as
 * long as the client that began it is there. For one worker. */
#pragma once

#include "cache/slice_writer.h"
#include "proxy/http/handlers/cache/route.h"
#include "proxy/http/handlers/cache/store.h"
#include "proxy/http/subrequest.h"

struct fetch {
    struct subrequest subrequest;
    struct cache_store store;
    struct wakeup readers_moved;
    bool is_writing;           /* the head has gone into the fill */
    struct conn_cap *stale_fd; /* accounts for the stale object's file, once no client does */

    /* For a fetch of slices. */
    struct object *sliced; /* NULL for any other fetch */
    struct slice_writer slices;
    struct fetch **owner; /* the client's pointer to the fetch, which the fetch's end clears */
};

/* What a fetch asks the origin for. */
enum fetch_scope {
    FETCH_AS_ASKED, /* with the client's conditions and Range */
    FETCH_WHOLE,
    FETCH_WHOLE_OR_SLICES, /* only the slices of the client's Range, if there may be slices */
};

/* Makes a fetch, not yet started, for the fill that the lookup opened. If memory runs out, aborts
 * the fill and returns NULL. */
struct fetch *fetch_create(struct exchange *exchange, const struct cached_route *route,
                           const struct query *query, const struct cache_request *request,
                           const struct lookup *lookup, enum fetch_scope scope);

/* The same for a run of slices. The writer has its slicing, its first fill and `wanted`. */
struct fetch *fetch_create_for_slices(struct exchange *exchange, const struct cached_route *route,
                                      const struct cache_request *request, struct object *sliced,
                                      struct slice_writer writer, uint64_t end);

/* Has a fetch whose result was STORE_SLICED write its body as slices. The writer is as above. */
void fetch_write_slices(struct fetch *fetch, const struct store_result *result,
                        struct slice_writer writer, const struct piece *first);

/* Lets a fetch of slices end once it has no readers, and clears `*fetch`, which may be NULL. */
void fetch_disown(struct fetch **fetch);

/* Lets the fetch run by itself, and free itself when it ends. Returns as subrequest_run does. */
bool fetch_run(struct fetch *fetch, struct exchange *exchange);

/* Writes a piece to the fill, after cache_store_begin has given STORE_BEGUN. */
void fetch_write(struct fetch *fetch, const struct piece *piece);

/* Frees a fetch that is not running by itself. A fill that is not over is aborted with `state`. */
void fetch_free(struct fetch *fetch, enum fill_state state);

/* The state for a fill whose request ended for this reason before any response. */
enum fill_state fill_state_for(enum end_reason reason);
