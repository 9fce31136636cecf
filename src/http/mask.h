/* Masks the credentials in a URL or a header before it is shown. Any thread may call these. */
#pragma once

#include "base/text.h"

#define MASK "***"

typedef ARRAY_OF(const char *) parameter_names;

/* Whether a parameter or header of this decoded name is likely to hold a credential. */
bool name_suggests_credential(struct slice name);

/* Whether `names` has this one, ignoring case. NULL items are skipped. */
bool name_is_among(struct slice name, parameter_names names);

/* Whether a parameter's value must be masked: its name suggests a credential, or is in
 * `hidden_names`. */
bool parameter_is_hidden(struct slice name, parameter_names hidden_names);

/* Masks the user and password of `url`, and the value of each hidden parameter. Parameters may be
 * in the path, the query, the fragment or a URL that is itself a value. Returns `url` if nothing is
 * masked, and otherwise a slice of `buffer`. */
struct slice url_mask(struct slice url, parameter_names hidden_names, struct text *buffer);

/* How much of a header's value is masked. */
enum masking {
    MASK_URLS, /* what url_mask masks */
    MASK_ALL,
    MASK_AUTHORIZATION, /* all but a well-known scheme */
    MASK_COOKIES,       /* all but the cookies' names */
    MASK_SET_COOKIE,    /* the cookie's value */
};

enum masking masking_of_header(struct slice name);

/* Returns a part of `value`, a constant or a slice of `buffer`. An empty value stays empty. */
struct slice value_mask(struct slice value, enum masking masking, parameter_names hidden_names,
                        struct text *buffer);
