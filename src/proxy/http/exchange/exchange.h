/* One HTTP request and its response, between two channels of any version. It is identified, routed
 * and admitted; then answered here or forwarded; and it ends once, for one cause. */
#pragma once

#include "observe/end_reason.h"
#include "proxy/http/session.h"

struct exchange;

/* Takes over the channel's `on_ready`. After `on_end` the exchange is gone, and the channel is the
 * owner's again. NULL without memory. */
struct exchange *exchange_create(struct http_session *session, struct channel *client,
                                 void (*on_end)(void *owner, enum end_reason why), void *owner);

/* Any of these three may end it. With a `fault`, `first` need not have a head. */
void exchange_start(struct exchange *exchange, const struct piece *first, enum end_reason fault);
void exchange_review(struct exchange *exchange);
void exchange_abort(struct exchange *exchange, enum end_reason why);

/* What a read from a client says against its request, or NO_ENDING. */
enum end_reason exchange_fault_for(enum channel_status status);

/* The one that has the request, or NULL. */
const struct endpoint *exchange_endpoint(const struct exchange *exchange);
