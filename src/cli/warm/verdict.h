/* What one cache did with a request, as the response's Cache-Status says (RFC 9211). */
#pragma once

#include "http/head.h"

enum cache_verdict {
    VERDICT_NONE, /* the request did not go through it */
    VERDICT_HIT,
    VERDICT_STORED,
    VERDICT_RENEWED,   /* it had the object, and has checked or replaced it */
    VERDICT_MISSED,    /* it kept nothing this time */
    VERDICT_FORBIDDEN, /* and never will */
    VERDICT_RESCUED,   /* the origin failed, and an old copy stood in */
};

enum cache_verdict verdict_of(const struct http_head *response, const char *cache);
