/* Keeps the heads of a request and its response for the access log's template, if that names any of
 * their headers. Only the exchange's worker may call these. */
#pragma once

#include "proxy/http/stage.h"

/* Call it before anything has changed the request's head. */
void log_heads_watch(struct exchange *exchange);

/* Sets the heads that this filter has kept, if it is one of those that log_heads_watch adds. */
void log_heads_report(const struct filter *filter, struct log_sources *sources);
