/* TLS contexts, which the connections of one listener, or to one pool, share. Each context lives in
 * an arena, and any thread may use it once it is set up. A connection needs the context only until
 * its handshake ends.
 *
 * A function here that returns text returns NULL on success, and otherwise OpenSSL's reason. */
#pragma once

#include <openssl/ssl.h>
#include <pthread.h>

#include "base/arena.h"
#include "io/tls/credential.h"

/* What a listener's settings ask of each of its contexts. */
struct tls_server_options {
    struct slice protocols; /* the ALPN list: each name follows a byte with its length */
    const char *ciphers;    /* NULL for the defaults */
    const char *acme_id;    /* NULL without ACME */
    bool needs_tls_1_3;
    bool has_tickets;
};

/* A listener's TLS. Its context is replaced when a file is renewed. */
struct tls_server {
    struct tls_server_options options;
    pthread_mutex_t lock;
    struct server_context *current; /* NULL if the server was made only to be inspected */
    _Atomic uint64_t trust_id;      /* that of `current` */
};

struct tls_client {
    SSL_CTX *context;
    const char *server_name; /* NULL to use each backend's own name */
    uint64_t settings_id;
    uint64_t id;               /* a hash of the settings and their files' contents; never 0 */
    pthread_mutex_t lock;      /* for the next two */
    struct credential renewed; /* replaces the context's certificate, once it has a leaf */
    unsigned renewals;
};

/* Creates a context for TLS 1.2 and later, with only forward-secret, authenticated ciphers. Returns
 * NULL if memory ran out. */
SSL_CTX *tls_context_create(struct arena *arena, const SSL_METHOD *method);

/* `names` is a colon-separated list of OpenSSL's cipher names, for any version of TLS. */
const char *tls_context_set_ciphers(SSL_CTX *context, const char *names);

/* Whether one name from a cipher list has any effect. */
bool tls_cipher_has_effect(struct slice name);

/* Verifies peers against the certificates in `authorities`, and no others. */
bool tls_context_trust(SSL_CTX *context, const struct credential *authorities);

/* Returns why a context would not take the credential. `ciphers` is NULL for the defaults. */
const char *tls_try_credential(const struct credential *credential, const char *ciphers);

/* Makes a connection present only this credential. */
bool tls_present(SSL *ssl, const struct credential *credential);

/* A new server has no context. Returns NULL if memory ran out. */
struct tls_server *tls_server_create(struct arena *arena);

/* Gives `context`, and the caller's reference to it, to the handshakes that begin from now on. */
void tls_server_switch(const struct tls_server *shared, struct server_context *context);

/* Returns a reference to the current context, or NULL if there is none. */
struct server_context *tls_server_hold(const struct tls_server *shared);

/* Whether the server has a certificate for `name`, which must be in lower case, or awaits one from
 * ACME. */
bool tls_server_has_certificate(const struct tls_server *server, struct slice name);

/* A new client verifies nothing until it is given authorities to trust. Returns NULL if memory ran
 * out. */
struct tls_client *tls_client_create(struct arena *arena);
const char *tls_client_set_certificate(struct tls_client *client,
                                       const struct credential *credential);

/* Presents `credential` on new connections from now on. Returns false if memory ran out. */
bool tls_client_renew(const struct tls_client *shared, const struct credential *credential);

/* Gives a new connection the client's renewed certificate, if there is one. Returns an id of the
 * settings and that certificate, or 0 if memory ran out. */
uint64_t tls_client_prepare(const struct tls_client *shared, SSL *ssl);

/* Trusts the system's authorities. They are slow to load, so `store` keeps them for the next
 * call. */
bool tls_client_trust_system(struct tls_client *client, X509_STORE **store);
