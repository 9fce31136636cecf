/* Builds cache keys from URLs, and variants from the request fields that Vary names. Any thread may
 * call these. */
#pragma once

#include "base/text.h"
#include "http/head.h"

/* scheme://host/target, with the host in lower case and without its default port. */
struct slice cache_key(struct slice scheme, struct slice host, struct slice target,
                       struct arena *arena);

/* The key for an absolute http or https URL, without its fragment. Empty for any other text. */
struct slice cache_key_of_url(struct slice url, struct arena *arena);

/* The field names in a response's Vary, in lower case and separated by commas. */
struct slice vary_names(const struct http_head *response, struct arena *arena);

/* Writes the request's values for the fields in `names`, normalised so that equivalent requests
 * match. */
void vary_describe(struct slice names, const struct http_head *request, struct text *out);
