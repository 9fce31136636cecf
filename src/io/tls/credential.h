/* A certificate, its chain and its key, from PEM. A function here that returns text returns NULL on
 * success, and otherwise what is wrong with the file, in words that follow its name. */
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509.h>

#include "base/slice.h"

struct credential {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
};

/* Call these three in order on a zeroed credential, and finish it whatever they say. */
const char *credential_read_chain(struct credential *credential, struct slice pem);
const char *credential_read_key(struct credential *credential, struct slice pem);

/* The leaf is whichever certificate the key belongs to. False if there is none. */
bool credential_find_leaf(struct credential *credential);

void credential_finish(struct credential *credential);

/* In seconds since 1970. */
time_t credential_valid_from(const struct credential *credential);
time_t credential_valid_until(const struct credential *credential);

/* Its DNS names as written, or its common name if it has none. */
void credential_each_name(const struct credential *credential,
                          void (*visit)(struct slice name, void *context), void *context);

/* Why the last call into OpenSSL failed. It empties the thread's queue of errors. */
const char *openssl_reason(void);

/* Resuming verifies nothing and earns a new ticket, so it must stop with the peer's certificate. */
bool tls_session_cert_expired(SSL_SESSION *session);
