/* What the parsers of HTTP/1 and HTTP/2 share: their limits, their results and their storage. */
#pragma once

#include "http/head.h"

#define HTTP_MAX_HEAD 65536
#define HTTP_MAX_TARGET 16384

enum http_parse_status {
    HTTP_COMPLETE,
    HTTP_INCOMPLETE,
    HTTP_MALFORMED,
    HTTP_TARGET_TOO_LONG,
    HTTP_HEAD_TOO_LARGE,
};

#define HTTP_MAX_FIELDS 256

/* The storage for a parsed head. The extra field is for a Host that is added after parsing. */
struct http_parsed {
    struct http_head head;
    struct http_field fields[HTTP_MAX_FIELDS + 1];
};
