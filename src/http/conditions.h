/* Conditional and range requests, judged against a response that is at hand (RFC 9110, 13
 * and 14). */
#pragma once

#include "http/head.h"

/* Whether the client already has it, so that a 304 will do. */
bool http_is_unmodified(const struct http_head *request, const struct http_head *response);

enum range_result {
    RANGE_WHOLE, /* none was asked for, or several, or it no longer applies */
    RANGE_PART,
    RANGE_UNSATISFIABLE,
};

struct byte_range {
    uint64_t start;
    uint64_t end; /* just past it */
};

enum range_result http_range_of(const struct http_head *request, const struct http_head *response,
                                uint64_t length, struct byte_range *range);
