/* Masks the credentials in a request's target or a URL before it is shown. Any thread may call
 * these. */
#pragma once

#include "base/text.h"

#define MASK "***"

typedef ARRAY_OF(const char *) parameter_names;

/* Whether a parameter or header of this decoded name is likely to hold a credential. */
bool name_suggests_credential(struct slice name);

/* Whether a parameter's value must be masked: its name suggests a credential, or is in
 * `hidden_names`, ignoring case. NULL items are skipped. */
bool parameter_is_hidden(struct slice name, parameter_names hidden_names);

/* Masks the user and password of `url`, and the value of each hidden parameter. Parameters may be
 * in the path, the query, the fragment or a URL that is itself a value. Returns `url` if nothing is
 * masked, and otherwise a slice of `buffer`. */
struct slice url_mask(struct slice url, parameter_names hidden_names, struct text *buffer);
