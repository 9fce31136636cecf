/* Why a message is malformed, for the logs. It names a field but never quotes a value, which may
 * be a secret. */
#pragma once

#include "base/slice.h"

struct http_fault {
    const char *rule;   /* a phrase such as "the value is not a number"; NULL if nothing is wrong */
    struct slice field; /* the name of the field at fault, or empty; valid as long as the head */
};
