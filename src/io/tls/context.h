/* What the TLS connections of one listener, or to one pool, have in common. Each lives in an arena,
 * and once it is set up any thread may use it. A connection needs it only until its handshake ends.
 *
 * A function here that returns text returns NULL on success, and otherwise OpenSSL's objection. */
#pragma once

#include <openssl/ssl.h>

#include "base/arena.h"
#include "base/table.h"
#include "io/tls/credential.h"

struct tls_server {
    SSL_CTX *context;
    struct arena *arena;
    struct slice protocols;         /* for ALPN: each after a byte with its length */
    struct table by_name;           /* a wildcard is filed under its suffix, from the dot on */
    struct cert_set *default_certs; /* for a client that asks for no name that we have */
};

struct tls_client {
    SSL_CTX *context;
    const char *server_name; /* NULL for each backend's own */
    uint64_t settings_id;
    uint64_t id; /* of the settings and what their files hold; never 0 */
};

/* TLS 1.2 and later, with forward secrecy and authenticated ciphers only. NULL without memory. */
SSL_CTX *tls_context_create(struct arena *arena, const SSL_METHOD *method);

/* OpenSSL's names, of any version, between colons. */
const char *tls_context_set_ciphers(SSL_CTX *context, const char *names);

/* For one name of such a list. */
bool tls_cipher_has_effect(struct slice name);

/* Takes the certificates of `authorities` for the only ones that vouch for a peer. */
bool tls_context_trust(SSL_CTX *context, const struct credential *authorities);

/* A ticket is good on any server with the same `policy`. NULL without memory. */
struct tls_server *tls_server_create(struct arena *arena, uint64_t policy);

/* The credential must last as long as the arena. Of two for one name and type, the first serves. */
const char *tls_server_add(struct tls_server *server, const struct credential *credential);

/* Whether one of its certificates is for this name, which is in lower case. */
bool tls_server_has_certificate(const struct tls_server *server, struct slice name);

bool tls_server_verify_clients(struct tls_server *server, const struct credential *authorities,
                               bool is_required);

/* It verifies nothing until it is told whom to trust. NULL without memory. */
struct tls_client *tls_client_create(struct arena *arena);
const char *tls_client_set_certificate(struct tls_client *client,
                                       const struct credential *credential);

/* The system's authorities, which are slow to load: `store` keeps them for the next call. */
bool tls_client_trust_system(struct tls_client *client, X509_STORE **store);
