/* Masks the credentials in a request's target or a URL, before it is shown. Any thread. */
#pragma once

#include "base/text.h"

#define MASK "***"

/* Whether a parameter or header of this decoded name is likely to hold a credential. */
bool name_suggests_credential(struct slice name);

/* Masks the user and password of `url`, and the value of each parameter whose name suggests a
 * credential or is a line of `hidden_names`. Parameters may be in the path, the query, the fragment
 * or a URL that is itself a value. Returns `url` if nothing is masked, or else a view of `room`. */
struct slice url_mask(struct slice url, struct slice hidden_names, struct text *buffer);
