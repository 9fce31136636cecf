/* Sticky cookies in a request and its response: which pool of a split they select, and when to set
 * them. pool/cookie.h defines their names and values. Any worker may call these. */
#pragma once

#include "upstream/dial.h"
#include "upstream/target.h"

/* The index of the untried pool of the split that the request's cookies select, or PICK_NONE. */
int sticky_pool_of_split(const struct pool_choice *choice, nanos now);

/* Adds any Set-Cookie fields that are needed to the response of the backend that `dial` found. */
void sticky_set_cookie(const struct pool_choice *choice, const struct dial *dial,
                       struct http_head *response);
