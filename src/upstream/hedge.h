/* Hedges an upstream request: if its backend is slow to answer, a copy goes to a second backend,
 * and the request carries on with whichever answers first. For request.c, attempt.c and response.c,
 * on the request's worker. */
#pragma once

#include "upstream/request.h"

/* Starts the wait for a hedge, if the request is one to hedge. Call it once a backend is granted.
 */
void hedge_schedule(struct upstream_request *upstream);

/* Whether a response with this status should give way to the other backend's. */
bool hedge_may_do_better(const struct upstream_request *upstream, unsigned status);

/* The rest need `upstream->hedge`. */

/* Gives the copy the request's new client. Returns whether the copy had taken the former client's
 * spare descriptor. */
bool hedge_follow_owner(struct upstream_request *upstream);

/* Returns true with the head of the copy's response, if that has come. The request has then taken
 * over the copy's attempt. */
bool hedge_read(struct upstream_request *upstream, struct piece *piece);

/* Has the request take over the copy's attempt, because its own has failed. Returns false if no
 * copy is under way. The copy may still be connecting. */
bool hedge_take_over(struct upstream_request *upstream);

/* Cancels the copy, or the wait for it. */
void hedge_end(struct upstream_request *upstream);

/* Adds the try of the copy to `out`, if a copy is under way. */
void hedge_copy_tries(struct upstream_request *upstream, try_list *out, struct arena *arena);
