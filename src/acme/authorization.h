/* Proves the names of an attempt's order, one at a time (RFC 8555, 7.5). Only the thread that has
 * the attempt may call these. */
#pragma once

#include "acme/attempt.h"

/* Goes to the authorization in hand, or back to the order after the last one. */
enum acme_verdict acme_go_to_authorization(struct acme_attempt *attempt);

enum acme_verdict acme_on_authorization(struct acme_attempt *attempt, const json_t *authorization);

/* For when the authority has begun to check the challenge. */
enum acme_verdict acme_poll_authorization(struct acme_attempt *attempt);
