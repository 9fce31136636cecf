/* Reads an authority's objects, and the problem documents in which it reports errors (RFC 8555,
 * 6.7). Any thread may call these. An object or a problem may be any JSON value, or NULL. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* The member of an object, or an empty string if it is missing or not a string. */
const char *acme_string_at(const json_t *object, const char *key);

bool acme_has_status(const json_t *object, const char *status);

/* `type` is without the namespace, as in "badNonce". */
bool acme_problem_is(const json_t *problem, const char *type);

/* Appends the detail and the type, and those of any subproblems. The text is the authority's, and
 * is not yet safe to show. Returns false if the problem says nothing. */
bool acme_problem_describe(const json_t *problem, struct text *out);
