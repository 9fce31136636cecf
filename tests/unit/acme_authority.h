/* A site, and certificates for it, for the tests of ACME. */
#pragma once

#include <openssl/x509v3.h>

#include "acme/keys.h"
#include "acme/schedule.h"
#include "unit.h"

#define NOW (1800000000 * SECOND)

static const struct acme_site test_site = {
    .id = "a.test,b.test",
    .directory = "https://ca.test/dir",
    .challenges = ACME_ALL_CHALLENGES,
    .first_challenge = ACME_TLS_ALPN_01,
    .settings = 7,
};

/* `names` is in OpenSSL's form, such as "DNS:a.test". The times are in seconds from NOW. */
static inline X509 *make_certificate(EVP_PKEY *key, EVP_PKEY *signer, const char *names, long from,
                                     long until)
{
    X509 *leaf = X509_new();
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, NULL, NID_subject_alt_name, names);
    time_t now = NOW / SECOND;
    ck_assert(X509_set_version(leaf, X509_VERSION_3) && X509_set_pubkey(leaf, key) &&
              X509_time_adj(X509_getm_notBefore(leaf), from, &now) &&
              X509_time_adj(X509_getm_notAfter(leaf), until, &now) &&
              X509_add_ext(leaf, extension, -1) && X509_sign(leaf, signer, EVP_sha256()));
    X509_EXTENSION_free(extension);
    return leaf;
}
