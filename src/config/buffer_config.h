/* Which bodies are buffered, and the memory and disk that they may take, as loaded by
 * schema/buffer.c. Any thread may read them. */
#pragma once

#include "config/common.h"

enum request_buffering {
    BUFFER_REQUEST_OFF,
    BUFFER_REQUEST_SMALL,
    BUFFER_REQUEST_ALL,
    BUFFER_REQUEST_INHERIT
};

enum response_buffering {
    BUFFER_RESPONSE_OFF,
    BUFFER_RESPONSE_ALL,
    BUFFER_RESPONSE_INHERIT
};

/* `buffer`, of a listener or a route. */
struct buffer_config {
    struct section section;
    enum request_buffering request;
    enum response_buffering response;
};

/* `buffers`, at the top level. */
struct buffers_config {
    struct section section;
    uint64_t size;
    uint64_t disk_size;
    const char *dir; /* NULL: the system's folder for temporary files */
};
