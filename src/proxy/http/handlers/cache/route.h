/* What a request is filed under in a cache: its URL, and a number that stands for all else that
 * evenkeel tells the origin or chooses for it. That number, the source, is kept on disk. */
#pragma once

#include "proxy/http/exchange/exchange.h"

struct query;

/* Sets the query's key, hash and source. For the exchange's worker, after the request's edits. */
void cache_key_request(struct exchange *exchange, struct query *query);

/* Whether the address and port that a client connected to count, as they do where a PROXY header
 * tells the origin of them. For any thread. */
bool cache_key_has_destination(const struct route *route);
