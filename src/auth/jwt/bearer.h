/* How a request carries a token, and how a refusal asks for one (RFC 6750). Only the request's
 * worker may call these. */
#pragma once

#include "observe/end_reason.h"
#include "route/request.h"

/* The bearer token, or else the value of `cookie`, which may be NULL. Empty if there is neither. */
struct slice bearer_find(const struct request *request, const char *cookie);

/* The value of WWW-Authenticate for a 401 or a 403. `detail` must hold no quote or backslash. */
struct slice bearer_challenge(const char *realm, enum end_reason refusal, const char *detail,
                              struct arena *arena);
