/* TLS on one connection. Once it is attached and the handshake is done, the connection's reads and
 * writes pass through it. OpenSSL never touches the socket: it reads through the connection, and
 * its output is always accepted whole, so no write is partial or retried. Only the connection's
 * thread may call these. */
#pragma once

#include "io/conn.h"

struct tls_server;
struct tls_client;
struct ssl_st;
struct ssl_session_st;

/* A saved session, which lets the next connection to the same server skip the full handshake. A
 * zeroed cache is empty. */
struct tls_session_cache {
    struct ssl_session_st *session;
    uint64_t id;
};

struct tls_target {
    const struct tls_client *client;
    const char *name; /* a host name or an IP address */
    bool wants_http2;
    struct tls_session_cache *session_cache; /* must outlive the connection */
};

enum tls_progress {
    TLS_DONE,
    TLS_PENDING,
    TLS_FAILED,
};

/* These return NULL if memory ran out. Handshakes with the same `client_hash` wait in one queue. */
struct tls *tls_accept(const struct tls_server *server, uint64_t client_hash);
struct tls *tls_connect(const struct tls_target *target);

/* tls_free accepts NULL, and tls_session_cache_free accepts an empty cache. */
void tls_free(struct tls *tls);
void tls_session_cache_free(struct tls_session_cache *session_cache);

/* After tls_attach the connection owns `tls`, until tls_detach returns it. `tls` may be NULL. */
void tls_attach(struct conn *conn, struct tls *tls);
struct tls *tls_detach(struct conn *conn);

/* Takes the handshake as far as it can go now. If the loop has no time left for handshakes in this
 * turn, the result is TLS_PENDING, and `on_ready` is called when it has. */
enum tls_progress tls_handshake(struct conn *conn);
bool tls_has_begun(const struct tls *tls);

/* Whether the handshake waits for the loop's time, and not for the peer. */
bool tls_is_queued(const struct tls *tls);

/* How many times the handshake has sent messages to the peer. */
unsigned tls_flights_sent(const struct tls *tls);

/* Returns why TLS failed, as static text. Returns NULL if it has not failed, or `tls` is NULL. */
const char *tls_failure(const struct tls *tls);

/* The first byte that the peer sent, or -1. */
int tls_first_byte(const struct tls *tls);

bool tls_is_resumed(const struct tls *tls);

/* Whether the client is an authority that validates TLS-ALPN-01. It has shown no certificate, so
 * its connection must carry no data. */
bool tls_is_challenge(const struct tls *tls);

/* Whether the handshake failed because ACME has no certificate for it yet. */
bool tls_lacks_certificate(const struct tls *tls);

/* Verifies the client's certificate again if the server's authorities or revocation lists have
 * changed since it was last verified. True without a certificate, or if `tls` is NULL. */
bool tls_client_is_still_trusted(struct tls *tls, const struct tls_server *server);

/* The results of the handshake. Each is empty if absent, and is valid as long as `tls`. */
struct slice tls_protocol(const struct tls *tls);
struct slice tls_server_name(const struct tls *tls);
struct slice tls_client_subject(const struct tls *tls); /* verified; ASCII, in RFC 2253 form */
struct slice tls_version(const struct tls *tls);        /* such as TLSv1.3; static */
struct slice tls_cipher(const struct tls *tls);         /* by OpenSSL's name; static */

/* The client's verified certificate as percent-encoded PEM, which is made on first use. Returns
 * false if memory ran out. */
bool tls_client_certificate(struct tls *tls, struct slice *certificate);

/* Only conn.c and conn_write.c call these. */
ssize_t tls_read(struct conn *conn, char *buffer, size_t size, bool is_peek);
void tls_write(struct conn *conn, const struct slice *parts, size_t count, bool is_last);

/* Only conn.c calls this, once in each turn. Returns true if handshakes are still queued. */
bool tls_resume_handshakes(struct conn_context *conns);

/* OpenSSL's callback for a new client session, which context.c installs. */
int tls_save_session(struct ssl_st *ssl, struct ssl_session_st *session);
