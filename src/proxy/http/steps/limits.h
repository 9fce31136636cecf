/* Lets the access step add to the limits that a request must pass. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

/* Adds limits whose keys come from `request`, which must last as long as the exchange. A limit that
 * is there already keeps its key. Returns false if there is no room for them all. */
bool limits_add(struct exchange *exchange, const limit_list *limits, struct request *request);

/* Whether adding these limits would change anything. */
bool limits_are_new(struct exchange *exchange, const limit_list *limits);

/* The limits that apply to the request, and what they have decided. NULL if none was added. */
const struct admission *limits_admission(struct exchange *exchange);
