/* The connection of one health check. It sends the check's request, and gives the check what comes
 * back: bare bytes, or an HTTP response that it reads through an HTTP/1, HTTP/2 or FastCGI channel.
 * It belongs to the prober's loop. */
#pragma once

#include "fastcgi/conn.h"
#include "http/h1/conn.h"
#include "http/h2/conn.h"
#include "upstream/health/check.h"

/* What the connections of all checks share. */
struct check_context {
    struct conn_context conns;
    struct h1_context h1;
    struct h2_context h2;
};

/* A zeroed check_conn is closed. */
struct check_conn {
    union {
        struct h1_conn h1; /* a check of bare bytes uses only `h1.conn` */
        struct h2_conn h2;
        struct fastcgi_conn fastcgi;
    };
    struct conn *conn;        /* points into the union; NULL while closed */
    struct h2_stream *stream; /* NULL until an HTTP/2 request is sent */
    const struct check_kind *kind;
    bool is_http2;
    bool is_fastcgi;
    bool is_draining;
    void (*on_ready)(void *check_conn);

    struct text input; /* all that has arrived, unless a channel reads it itself */
    size_t consumed;   /* bytes that a channel has taken */
    struct check_progress progress;
    struct check_response response;
    struct arena arena; /* holds the response's head and trailers */
};

/* `context` must be zeroed. Call check_context_finish even on failure. */
bool check_context_init(struct check_context *context, struct loop *loop);
void check_context_finish(struct check_context *context);

/* Takes over `fd`, which may still be connecting. `on_ready` is called whenever something may have
 * changed. Returns false without memory. Call check_conn_close even on failure. */
bool check_conn_open(struct check_conn *check, struct check_context *context, int fd,
                     const struct health_config *health, void (*on_ready)(void *check_conn));
void check_conn_close(struct check_conn *check);

/* Sends the request, once any handshake is done. Returns false without memory. */
bool check_conn_send(struct check_conn *check, const struct health_config *health,
                     const struct backend_config *backend);

/* Reads what has arrived. Returns 0 once the check has set `outcome`, EINPROGRESS until then, and
 * otherwise the error, which is EPROTO when tls_failure has the reason. With `is_final`, a check of
 * bare bytes must decide on the bytes that it has. */
int check_conn_read(struct check_conn *check, const struct health_config *health, bool is_final,
                    struct check_outcome *outcome);

/* Call this after the verdict, and then whenever the connection is ready. It drops what the backend
 * still sends and then closes, since a close with bytes unread would reset the connection. */
void check_conn_drain(struct check_conn *check);
