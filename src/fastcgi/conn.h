/* A connection to a FastCGI application. It acts as a channel for one request after another, and
 * shares the buffers of the loop's HTTP/1 connections. Only the loop's thread may use it. */
#pragma once

#include "fastcgi/response.h"
#include "http/h1/conn.h"

struct fastcgi_conn {
    struct channel channel;
    struct conn conn; /* the owner opens it, with fastcgi_on_ready as the callback */
    struct h1_context *context;
    struct read_buffer input; /* holds no more than a part of the response's head */
    struct fastcgi_writer writer;
    struct fastcgi_response response;
    void (*on_first_bytes)(struct fastcgi_conn *fastcgi); /* of the connection; may be NULL */
    bool has_heard;
    bool keeps_conn;
    bool owes_continue;
    bool is_request_written;
};

void fastcgi_init(struct fastcgi_conn *fastcgi, struct h1_context *context);
void fastcgi_on_ready(struct conn *conn);

/* May be called on a connection that is not open. */
void fastcgi_close(struct fastcgi_conn *fastcgi);

/* Begins a request. The caller next gives `writer` the variables, with fastcgi_write_params. They
 * are sent when the head is written to the channel, which adds CONTENT_LENGTH. So the head must
 * give the body's length, or come with the whole body.
 *
 * `keeps_conn` must be false for a request with a body. PHP would take any part of the body that it
 * has not read for the records of another request. */
void fastcgi_begin(struct fastcgi_conn *fastcgi, bool keeps_conn);

/* Whether the connection can carry another request. */
bool fastcgi_is_reusable(const struct fastcgi_conn *fastcgi);
