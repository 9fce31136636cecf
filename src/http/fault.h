/* Describes why a message is malformed, for the logs. A fault names a field but never quotes its
 * value, which may be a secret. Any thread may call this. */
#pragma once

#include "base/slice.h"

struct http_fault {
    const char *rule;   /* a phrase such as "the value is not a number"; NULL if nothing is wrong */
    struct slice field; /* the name of the field at fault, or empty; valid as long as the head */
};

struct http_fault_text {
    char string[128];
};

/* Returns printable ASCII, such as "Content-Length: the value is not a number of bytes". */
struct http_fault_text http_fault_describe(struct http_fault fault);
