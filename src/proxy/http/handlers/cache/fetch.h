/* A fetch is the subrequest that gets a fill its response from the origin.
 *
 * The client that missed owns the fetch until the response's head comes, since a response that may
 * not be stored is that client's alone. Otherwise the fetch then runs by itself, and the client
 * reads the fill like any other, so no client's pace or leaving holds up the rest. For one worker.
 */
#pragma once

#include "proxy/http/handlers/cache/route.h"
#include "proxy/http/handlers/cache/store.h"
#include "proxy/http/subrequest.h"

struct fetch {
    struct subrequest subrequest;
    struct cache_store store;
    struct wakeup readers_moved;
    bool is_writing; /* the head has gone into the fill */
};

/* Makes a fetch, not yet started, for the fill that the lookup opened. With `asks_for_all` it
 * leaves out the client's conditions and Range. If memory runs out, aborts the fill and returns
 * NULL. */
struct fetch *fetch_create(struct exchange *exchange, const struct cached_route *route,
                           const struct query *query, const struct cache_request *request,
                           const struct lookup *lookup, bool asks_for_all);

/* Lets the fetch run by itself, and free itself when it ends. Returns as subrequest_run does. */
bool fetch_run(struct fetch *fetch, struct exchange *exchange);

/* Writes a piece to the fill, after cache_store_begin has given STORE_BEGUN. */
void fetch_write(struct fetch *fetch, const struct piece *piece);

/* Frees a fetch that is not running by itself. A fill that is not over is aborted with `state`. */
void fetch_free(struct fetch *fetch, enum fill_state state);

/* The state for a fill whose request ended for this reason before any response. */
enum fill_state fill_state_for(enum end_reason reason);
