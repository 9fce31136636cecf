/* All that a listener's handshakes use: its options, its certificates and its rules for clients'
 * certificates. One thread sets a context up. It never changes after that, so any thread may use
 * it, and a renewed file makes a new one.
 *
 * A function here that returns text returns NULL on success, and otherwise OpenSSL's reason. */
#pragma once

#include <stdatomic.h>

#include "io/tls/cert_table.h"
#include "io/tls/client_trust.h"
#include "io/tls/context.h"

struct server_context {
    atomic_uint refs;
    struct arena arena;
    SSL_CTX *ssl;
    struct tls_server_options options;
    struct cert_table certificates;
    uint64_t trust_id;
    time_t crls_expire_at; /* 0 for never */
};

/* What a handshake has met, other than an ordinary client. */
enum handshake_case {
    HANDSHAKE_ORDINARY,
    HANDSHAKE_CHALLENGE,  /* an authority, which validates TLS-ALPN-01 */
    HANDSHAKE_NOT_ISSUED, /* a client that needs a certificate which ACME has yet to get */
};

/* Returns a context with one reference and no certificate, or NULL if memory ran out. A session
 * ticket is valid on any context with the same `trust->id`. */
struct server_context *server_context_create(const struct tls_server_options *options,
                                             const struct client_trust *trust);

/* See cert_table_add and cert_table_set_default. */
const char *server_context_add(struct server_context *context, const struct credential *credential,
                               bool is_valid);
bool server_context_set_default(struct server_context *context,
                                const struct credential *credential);

/* Accepts NULL. */
void server_context_release(struct server_context *context);

enum handshake_case handshake_case_of(const SSL *ssl);
