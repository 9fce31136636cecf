/* TLS contexts, which the connections of one listener, or to one pool, share. Each context lives in
 * an arena, and any thread may use it once it is set up. A connection needs the context only until
 * its handshake ends.
 *
 * A function here that returns text returns NULL on success, and otherwise OpenSSL's reason. */
#pragma once

#include <openssl/ssl.h>

#include "base/arena.h"
#include "base/table.h"
#include "io/tls/credential.h"

struct tls_server {
    SSL_CTX *context;
    struct arena *arena;
    struct slice protocols;         /* the ALPN list: each name follows a byte with its length */
    struct table by_name;           /* a wildcard's key is its suffix, including the dot */
    struct cert_set *default_certs; /* for a client whose server name matches no certificate */
};

struct tls_client {
    SSL_CTX *context;
    const char *server_name; /* NULL to use each backend's own name */
    uint64_t settings_id;
    uint64_t id; /* a hash of the settings and their files' contents; never 0 */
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

/* A session ticket is valid on any server with the same `policy`. Returns NULL if memory ran
 * out. */
struct tls_server *tls_server_create(struct arena *arena, uint64_t policy);

/* Adds a certificate. The credential must last as long as the arena. If two certificates have the
 * same name and key type, the first is used. One that is not valid by its dates must come after
 * those that are, and is used only for the names that they do not cover. */
const char *tls_server_add(struct tls_server *server, const struct credential *credential,
                           bool is_valid);

/* Whether any client can be given the certificate. Call this after tls_server_set_default. */
bool tls_server_presents(struct tls_server *server, const struct credential *credential);

/* Call this once, after the last tls_server_add. A client whose server name matches no certificate
 * gets those for this credential's first name. Returns false if memory ran out. */
bool tls_server_set_default(struct tls_server *server, const struct credential *credential);

/* Whether the server has a certificate for `name`, which must be in lower case. */
bool tls_server_has_certificate(const struct tls_server *server, struct slice name);

bool tls_server_verify_clients(struct tls_server *server, const struct credential *authorities,
                               bool is_required);

/* A new client verifies nothing until it is given authorities to trust. Returns NULL if memory ran
 * out. */
struct tls_client *tls_client_create(struct arena *arena);
const char *tls_client_set_certificate(struct tls_client *client,
                                       const struct credential *credential);

/* Trusts the system's authorities. They are slow to load, so `store` keeps them for the next
 * call. */
bool tls_client_trust_system(struct tls_client *client, X509_STORE **store);
