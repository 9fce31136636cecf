/* Formats and parses HTTP dates (RFC 9110, 5.6.7). Any thread may call these. */
#pragma once

#include <time.h>

#include "base/slice.h"

struct http_date {
    char string[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
};

struct http_date http_date_format(time_t when);

/* Accepts exactly the three formats of the RFC. */
bool http_date_parse(struct slice text, time_t *when);
