/* An exchange is one HTTP request and its response. It finds the request's route, runs that route's
 * pipeline, and ends once, for one reason. This header is for the session that owns the exchange;
 * stages use stage.h. Only the client's worker may call these. */
#pragma once

#include "proxy/http/session.h"

struct exchange;

/* The exchange takes over the channel's `on_ready`. When `on_end` is called the exchange is over,
 * and the channel is the owner's again. Returns NULL when memory runs out. */
struct exchange *exchange_create(struct http_session *session, struct channel *client,
                                 void (*on_end)(void *owner, enum end_reason reason), void *owner);

/* Serves the request that begins with `first`. If `fault` is not NOT_ENDED, the request is refused
 * for that reason, and `first` need not have a head. The exchange may end before this returns. */
void exchange_start(struct exchange *exchange, const struct piece *first, enum end_reason fault);

/* Call this after a reload, so that the exchange can release the old generation. */
void exchange_review(struct exchange *exchange);

/* Ends the exchange at once. */
void exchange_abort(struct exchange *exchange, enum end_reason reason);

/* The reason to end an exchange after a read from its client gave this status, or NOT_ENDED. */
enum end_reason exchange_fault_for(enum channel_status status);

/* The endpoint that the request has gone to, or NULL. */
const struct endpoint *exchange_endpoint(const struct exchange *exchange);
