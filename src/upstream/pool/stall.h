/* Notices an endpoint that does not serve its clients while its peers do: it is silent, or it is so
 * slow that its clients give up. Requests that could go anywhere then go to the peers, except for a
 * trial now and then. Any thread may call these. A race can lose one update, which does no harm. */
#pragma once

#include "upstream/pool/state.h"

static inline bool endpoint_is_stalled(const struct endpoint *endpoint)
{
    return LOAD_RELAXED(endpoint->stall.kind) != STALL_NONE;
}

/* Whether a stalled endpoint should get the next request. */
bool stall_allows_request(const struct endpoint *endpoint, nanos now);

/* Whether the endpoint is stalled and has not answered anyone, even too late, since that time. */
bool stall_is_silent_since(const struct endpoint *endpoint, nanos since);

void stall_record_pick(struct endpoint *endpoint, nanos now);
void stall_record_answer(struct endpoint *endpoint, bool is_in_time, nanos now);
void stall_record_abandonment(struct endpoint *endpoint, bool is_tied, nanos now);

/* Notes a user, by any hash, who gave up on a silent endpoint. Returns true if no other user has.
 */
bool stall_is_only_user(struct endpoint *endpoint, uint64_t user);

void stall_reset(struct endpoint *endpoint);

/* Writes why the endpoint counts as stalled. */
void stall_describe(const struct endpoint *endpoint, struct text *out, nanos now);
