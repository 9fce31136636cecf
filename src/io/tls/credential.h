/* Reads a certificate, its chain and its key from PEM. Any thread may call these. A function that
 * returns text returns NULL on success, and otherwise a phrase to print after the file's name. */
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509.h>

#include "base/arena.h"

struct credential {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
};

/* Call the next three functions in order on a zeroed credential. Call credential_finish even if
 * they fail. */
const char *credential_read_chain(struct credential *credential, struct slice pem);
const char *credential_read_key(struct credential *credential, struct slice pem);

/* Takes the certificate that matches the key as the leaf. Returns false if none matches. */
bool credential_find_leaf(struct credential *credential);

/* Takes a reference to `key`, and its certificate as the leaf, if a server's certificate in the
 * chain matches it. For use in place of the last two functions. */
bool credential_try_key(struct credential *credential, EVP_PKEY *key);

/* Whether the chain has no server's certificate. A self-signed one often claims to be an authority,
 * so one that names a host counts as a server's. */
bool credential_has_only_authorities(const struct credential *credential);

/* The leaf's signature, which tells it from any other certificate. */
struct slice credential_signature(const struct credential *credential);

/* Makes `copy` share the credential's parts. On false, there is nothing to finish. */
bool credential_copy(struct credential *copy, const struct credential *credential);

/* Like credential_copy, for a copy that lives in the arena. Returns NULL if memory ran out. */
struct credential *credential_keep(struct arena *arena, const struct credential *credential);

void credential_finish(struct credential *credential);

/* These return seconds since 1970. */
time_t asn1_seconds(const ASN1_TIME *time);
time_t credential_valid_from(const struct credential *credential);
time_t credential_valid_until(const struct credential *credential);

/* Visits the leaf's DNS names as written, or its common name if it has none. */
void credential_each_name(const struct credential *credential,
                          void (*visit)(struct slice name, void *context), void *context);

/* Whether a file is DER, and not PEM. */
bool is_der(struct slice content);

/* Whether PEM text ends within the first line of a block, which OpenSSL takes for a comment. */
bool pem_ends_in_first_line(struct slice pem);

/* Returns why the last call into OpenSSL failed, and clears the thread's error queue. */
const char *openssl_reason(void);

/* Whether the peer's certificate in a session has expired. Resuming verifies nothing and issues a
 * new ticket, so without this check a session could outlive the certificate. */
bool tls_session_cert_expired(SSL_SESSION *session);
