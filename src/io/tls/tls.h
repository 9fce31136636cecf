/* TLS on one stream. Once it is attached and the handshake is done, the stream's reads and writes
 * pass through it. OpenSSL never touches the socket: it reads through the stream, and what it
 * writes is taken whole, so no write is ever partial or retried. */
#pragma once

#include "io/conn.h"

struct tls_server;
struct tls_client;
struct ssl_st;
struct ssl_session_st;

/* What lets the next connection to the same server skip the full handshake. Zeroed, it is empty. */
struct tls_session_cache {
    struct ssl_session_st *session;
    uint64_t id;
};

struct tls_target {
    const struct tls_client *client;
    const char *name; /* a host name or an IP address */
    bool wants_http2;
    struct tls_session_cache *session_cache; /* outlasts the stream */
};

enum tls_progress {
    TLS_DONE,
    TLS_PENDING,
    TLS_FAILED,
};

/* NULL without memory. */
struct tls *tls_accept(const struct tls_server *server);
struct tls *tls_connect(const struct tls_target *target);

/* These two accept nothing to free. */
void tls_free(struct tls *tls);
void tls_session_cache_free(struct tls_session_cache *session_cache);

/* The stream frees it from then on, unless it is taken off again. Both accept no TLS. */
void tls_attach(struct conn *conn, struct tls *tls);
struct tls *tls_detach(struct conn *conn);

enum tls_progress tls_handshake(struct conn *conn);
bool tls_has_begun(const struct tls *tls);

/* Why it failed, in constant text; NULL if it has not, or if there is no TLS. */
const char *tls_failure(const struct tls *tls);

/* The first byte that the peer sent, or -1. */
int tls_first_byte(const struct tls *tls);

bool tls_is_resumed(const struct tls *tls);

/* What the handshake settled. Each is empty if there is none, and lasts as long as `tls`. */
struct slice tls_protocol(const struct tls *tls);
struct slice tls_server_name(const struct tls *tls);
struct slice tls_client_subject(const struct tls *tls); /* verified, in ASCII, as RFC 2253 has it */

/* For stream.c. */
ssize_t tls_read(struct conn *conn, char *buffer, size_t size, bool is_peek);
void tls_write(struct conn *conn, const struct slice *parts, size_t count, bool is_last);

/* For tls_context.c. */
int tls_save_session(struct ssl_st *ssl, struct ssl_session_st *session);
