/* Judges the claims of a token whose signature is valid (RFC 7519, section 4). Any thread may call
 * these. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "config/jwt_config.h"

/* When a token may be used, in seconds since 1970, with the leeway. */
struct token_lifetime {
    double from;
    double until;
};

/* Checks all that does not depend on the time, but for `require`. Returns NULL, or a sentence for
 * the client on why the token is not valid. */
const char *claims_check(const json_t *claims, const struct jwt_config *config,
                         struct token_lifetime *lifetime);

/* Likewise for the time. `now` is since 1970. */
static inline const char *token_lifetime_check(struct token_lifetime lifetime, nanos now)
{
    double seconds = to_seconds(now);
    return seconds >= lifetime.until ? "The token has expired."
           : seconds < lifetime.from ? "The token is not valid yet."
                                     : NULL;
}

bool claims_meet(const json_t *claims, const claim_requirement_list *requirements);

/* Writes the claims as struct identity has them. A claim inside another is named with a dot, and
 * the members of a list are joined with commas. Returns false if that takes too much space. */
bool claims_write(json_t *claims, struct text *out);
