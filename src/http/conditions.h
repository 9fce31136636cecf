/* Evaluates conditional and range requests against a known response (RFC 9110, 13 and 14). Any
 * thread may call these. */
#pragma once

#include "http/head.h"

/* Whether If-Match or If-Unmodified-Since does not hold, so that the answer is 412. */
bool http_precondition_fails(const struct http_head *request, const struct http_head *response);

/* Whether the client already has this response, so that a 304 is enough. */
bool http_is_unmodified(const struct http_head *request, const struct http_head *response);

enum range_result {
    RANGE_WHOLE, /* no range was asked for, or several were, or If-Range does not match */
    RANGE_PART,
    RANGE_UNSATISFIABLE,
};

struct byte_range {
    uint64_t start;
    uint64_t end; /* exclusive */
};

/* Reads a request's Range for a body of this length, whatever its If-Range says. Returns false
 * unless that is one range of bytes. The range may start beyond the body. */
bool http_single_range(const struct http_head *request, uint64_t length, struct byte_range *range);

/* Reads the Content-Range of a 206. Returns false unless it gives a range and the whole length. */
bool http_content_range(const struct http_head *response, struct byte_range *range,
                        uint64_t *length);

enum range_result http_range_of(const struct http_head *request, const struct http_head *response,
                                uint64_t length, struct byte_range *range);
