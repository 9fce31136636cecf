/* The records of FastCGI 1.0, and the writing of those that make up a request. Any thread may call
 * these. */
#pragma once

#include "base/text.h"

#define FASTCGI_VERSION 1
#define FASTCGI_HEADER_SIZE 8
#define FASTCGI_MAX_CONTENT 65535

enum fastcgi_type {
    FASTCGI_BEGIN_REQUEST = 1,
    FASTCGI_END_REQUEST = 3,
    FASTCGI_PARAMS = 4,
    FASTCGI_STDIN = 5,
    FASTCGI_STDOUT = 6,
    FASTCGI_STDERR = 7,
};

/* The protocolStatus of END_REQUEST. */
enum fastcgi_end {
    FASTCGI_REQUEST_COMPLETE,
    FASTCGI_CANT_MPX_CONN,
    FASTCGI_OVERLOADED,
    FASTCGI_UNKNOWN_ROLE,
};

struct fastcgi_writer {
    struct text out;
    size_t params_at; /* where the PARAMS record that is being filled starts in `out` */
    uint16_t id;
    bool is_too_large; /* some variable did not fit in a record */
};

/* Empties `out`, and begins the writer's next request. */
void fastcgi_write_begin(struct fastcgi_writer *writer, bool keeps_conn);

/* Adds a variable, and returns the place where the caller must put its name and then its value.
 * Returns NULL on a failure. */
char *fastcgi_reserve_param(struct fastcgi_writer *writer, size_t name_length, size_t value_length);

void fastcgi_write_param(struct fastcgi_writer *writer, struct slice name, struct slice value);
void fastcgi_end_params(struct fastcgi_writer *writer);
void fastcgi_write_stdin(struct fastcgi_writer *writer, struct slice data, bool is_last);
