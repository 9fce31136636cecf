#include "io/tls/client_trust.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/text.h"
#include "io/tls/context.h"

#define MAX_SAVED_CHAIN 16384 /* bytes; a ticket cannot be over 64 KiB */
#define MAX_AUTHORITY_DEPTH 8

/* A list from a clock that runs ahead is still the best that there is. */
static int excuse_crl_fault(int is_ok, X509_STORE_CTX *check)
{
    int error = X509_STORE_CTX_get_error(check);
    if (is_ok ||
        !(error == X509_V_ERR_CRL_NOT_YET_VALID ||
          (error == X509_V_ERR_UNABLE_TO_GET_CRL && X509_STORE_CTX_get_error_depth(check) > 0)))
        return is_ok;
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return 1;
}

/* OpenSSL ends a chain at the first authority that it trusts, and so would miss that another
 * authority has revoked that one, or one above it. Of several issuers, the first is followed. */
static bool is_revoked(const struct client_trust *trust, X509 *authority)
{
    const STACK_OF(X509) *all = trust->authorities->chain;
    for (unsigned depth = 0; authority && depth < MAX_AUTHORITY_DEPTH; depth++) {
        X509 *above = NULL;
        for (int i = 0; !above && i < sk_X509_num(all); i++) {
            X509 *other = sk_X509_value(all, i);
            if (other != authority && X509_check_issued(other, authority) == X509_V_OK)
                above = other;
        }
        if (above && crls_revoke(trust->crls, above, authority))
            return true;
        authority = above;
    }
    return false;
}

static bool add_crls(X509_STORE *store, const crl_stack *crls)
{
    bool ok = X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
    for (int i = 0; ok && i < sk_X509_CRL_num(crls); i++)
        ok = X509_STORE_add_crl(store, sk_X509_CRL_value(crls, i));
    X509_STORE_set_verify_cb(store, excuse_crl_fault);
    return ok;
}

bool client_trust_apply(const struct client_trust *trust, SSL_CTX *context)
{
    if (!trust->authorities)
        return true;
    struct credential unrevoked = {.chain = sk_X509_new_null()};
    bool ok = unrevoked.chain != NULL;
    for (int i = 0; ok && i < sk_X509_num(trust->authorities->chain); i++) {
        X509 *authority = sk_X509_value(trust->authorities->chain, i);
        if (!trust->crls || !is_revoked(trust, authority))
            ok = sk_X509_push(unrevoked.chain, authority) > 0 &&
                 SSL_CTX_add_client_CA(context, authority);
    }
    ok = ok && tls_context_trust(context, &unrevoked) &&
         (!trust->crls || add_crls(SSL_CTX_get_cert_store(context), trust->crls));
    sk_X509_free(unrevoked.chain);
    SSL_CTX_set_verify(context,
                       SSL_VERIFY_PEER | (trust->is_required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                       NULL);
    ERR_clear_error();
    return ok;
}

/* A resumed session has no verified chain, and keeps what its first ticket had. */
bool client_trust_save_chain(SSL *ssl)
{
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
    struct text saved = {0};
    for (int i = 1; i < sk_X509_num(chain); i++) {
        X509 *certificate = sk_X509_value(chain, i);
        if (X509_self_signed(certificate, 0) == 1)
            continue;
        unsigned char *bytes = NULL;
        int length = i2d_X509(certificate, &bytes);
        saved.failed |= length <= 0;
        if (length > 0 && saved.length + length <= MAX_SAVED_CHAIN)
            text_add(&saved, (struct slice){(const char *)bytes, length});
        OPENSSL_free(bytes);
    }
    bool ok = !saved.failed &&
              (saved.length == 0 ||
               SSL_SESSION_set1_ticket_appdata(SSL_get0_session(ssl), saved.data, saved.length));
    text_free(&saved);
    return ok;
}

static STACK_OF(X509) * saved_chain(SSL *ssl)
{
    void *saved = NULL;
    size_t length = 0;
    SSL_SESSION_get0_ticket_appdata(SSL_get0_session(ssl), &saved, &length);
    STACK_OF(X509) *chain = sk_X509_new_null();
    for (const unsigned char *next = saved, *start = saved;
         chain && saved && next < start + length;) {
        X509 *certificate = d2i_X509(NULL, &next, start + length - next);
        if (!certificate || sk_X509_push(chain, certificate) <= 0) {
            X509_free(certificate);
            break;
        }
    }
    return chain;
}

bool client_trust_verify_again(SSL_CTX *context, SSL *ssl)
{
    STACK_OF(X509) *saved = SSL_session_reused(ssl) ? saved_chain(ssl) : NULL;
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool is_trusted =
        check &&
        X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), SSL_get0_peer_certificate(ssl),
                            saved ? saved : SSL_get_peer_cert_chain(ssl)) &&
        X509_STORE_CTX_set_default(check, "ssl_client") && X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    sk_X509_pop_free(saved, X509_free);
    ERR_clear_error();
    return is_trusted;
}
