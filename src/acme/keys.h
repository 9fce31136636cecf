/* The keys, signing requests and certificates of ACME. Nothing here does I/O, and any thread may
 * call these. Unless a function says otherwise, it fails only when memory runs out. */
#pragma once

#include "base/text.h"
#include "io/tls/credential.h"

/* Makes a P-256 key, or returns NULL. */
EVP_PKEY *acme_key_create(void);

/* Returns NULL unless `pem` holds a P-256 private key. */
EVP_PKEY *acme_key_read(struct slice pem);

/* These append PEM. A credential is written as its key, its leaf and its chain. */
bool acme_key_write(EVP_PKEY *key, struct text *out);
bool acme_credential_write(const struct credential *credential, struct text *out);

/* Appends a certificate signing request, as DER. `names` has commas between the names. */
bool acme_csr_write(EVP_PKEY *key, const char *names, struct text *out);

/* Reads a chain and its key into a zeroed credential, and checks that they belong together. Returns
 * NULL, or a phrase that follows "the certificate". Call credential_finish either way. */
const char *acme_credential_read(struct credential *credential, struct slice chain,
                                 struct slice key);

/* How many of `names` the credential is for. */
size_t acme_credential_count_names(const struct credential *credential, const char *names);
bool acme_credential_has_names(const struct credential *credential, const char *names);

/* Fills a zeroed credential with the self-signed certificate that answers a TLS-ALPN-01 challenge
 * (RFC 8737). Call credential_finish either way. */
bool acme_credential_for_challenge(struct credential *credential, const char *name,
                                   const char *key_authorization);
