/* The parts of the forward handler, for other handlers that go to a backend. A turn of such a
 * handler is forward_await_head until that returns true, then forward_relay, and in either case
 * forward_end_turn. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

/* Makes an upstream request for the exchange's own message, attached to the exchange but not yet
 * started. Returns NULL when memory runs out. */
struct upstream_request *forward_create(struct exchange *exchange, struct upstream_target *target);

/* Sends the request and delivers interim responses. Returns true with the piece that has the final
 * head, which the caller may pass to forward_relay or handle itself. */
bool forward_await_head(struct exchange *exchange, struct upstream_request *upstream,
                        struct piece *piece);

/* Moves both bodies, each no faster than its receiver takes it. `first` is the piece with the
 * final head, and NULL on later turns. */
void forward_relay(struct exchange *exchange, struct upstream_request *upstream,
                   struct piece *first);

/* Ends the exchange if the upstream request has ended, and otherwise sets the timeouts. */
enum stage_result forward_end_turn(struct exchange *exchange, struct upstream_request *upstream);

/* A stage's `finish`, for a state that is an upstream request. */
void forward_finish(struct exchange *exchange, void *upstream, struct log_entry *entry);
