/* Turns errors from Redis into advice for the operator. Any thread may call this. */
#pragma once

#include "base/slice.h"

struct redis_error {
    struct slice text;  /* the part that is fit for the log */
    const char *advice; /* empty if there is none */
    unsigned kind;      /* one bit, which errors with the same cause share */
};

/* `message` is an error reply, or else says why the connection failed. */
struct redis_error redis_error_of(const char *message);
