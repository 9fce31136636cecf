/* Reads text that may hold values of a request, for the value types. For the loading thread. */
#pragma once

#include "config/setting.h"
#include "route/template.h"

/* For `known`: the values that exist at first, before there is a response, after, and at the very
 * end. */
#define KNOWN_BEFORE_SIGN_IN (KNOWN_IN_REQUEST & ~AUTH_VALUES)
#define KNOWN_IN_REQUEST (KNOWN_IN_RESPONSE & ~RESPONSE_VALUES)
#define KNOWN_IN_RESPONSE (KNOWN_IN_LOG & ~VALUE_SET(VALUE_LOG_FIELD))
#define KNOWN_IN_LOG (~0U)

extern const struct value_type log_template_type; /* a pointer to a struct template */

/* Compiles a text node, which may name the values in the set `known`. Returns NULL after reporting
 * an error, which calls the setting `name`. */
const struct template *read_template(struct reader *reader, const char *name,
                                     const struct node *node, enum template_place place,
                                     unsigned known);

/* The `write` function of the types that fill a pointer to a template. */
void write_template(const struct setting *setting, const void *value, struct text *out);
