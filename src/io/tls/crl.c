#include "io/tls/crl.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define DAMAGED "has a revocation list that is damaged or cut short; copy the file again"
#define NO_MEMORY "does not fit in memory"

static void free_crls(void *crls)
{
    sk_X509_CRL_pop_free(crls, X509_CRL_free);
}

static bool keep(crl_stack *crls, X509_CRL *crl)
{
    if (sk_X509_CRL_push(crls, crl) > 0)
        return true;
    X509_CRL_free(crl);
    return false;
}

static const char *read_der(struct slice content, crl_stack *crls)
{
    const unsigned char *next = (const unsigned char *)content.data;
    for (const unsigned char *end = next + content.length; next < end;) {
        X509_CRL *crl = d2i_X509_CRL(NULL, &next, end - next);
        if (!crl)
            return DAMAGED;
        if (!keep(crls, crl))
            return NO_MEMORY;
    }
    return NULL;
}

/* The empty password keeps OpenSSL from prompting for one on the terminal. */
static const char *read_pem(struct slice content, crl_stack *crls)
{
    BIO *source = BIO_new_mem_buf(content.data, (int)content.length);
    bool ok = source != NULL;
    for (X509_CRL *crl; ok && (crl = PEM_read_bio_X509_CRL(source, NULL, NULL, ""));)
        ok = keep(crls, crl);
    BIO_free(source);
    if (!ok)
        return NO_MEMORY;
    bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    return is_at_end && !pem_ends_in_first_line(content) ? NULL : DAMAGED;
}

const char *crls_read(struct arena *arena, struct slice content, crl_stack **crls)
{
    *crls = arena_adopt(arena, sk_X509_CRL_new_null(), free_crls);
    if (!*crls)
        return NO_MEMORY;
    const char *fault = is_der(content) ? read_der(content, *crls) : read_pem(content, *crls);
    ERR_clear_error();
    if (!fault && sk_X509_CRL_num(*crls) == 0)
        return "holds no revocation list; make one with 'openssl ca -gencrl', even if nothing is "
               "revoked yet";
    return fault;
}

static struct validity dates_of(const X509_CRL *crl)
{
    const ASN1_TIME *next = X509_CRL_get0_nextUpdate(crl);
    return (struct validity){asn1_seconds(X509_CRL_get0_lastUpdate(crl)),
                             next ? asn1_seconds(next) : 0};
}

static bool expires_before(struct validity a, struct validity b)
{
    return a.expires_at != 0 && (b.expires_at == 0 || a.expires_at < b.expires_at);
}

static bool is_replaced(const crl_stack *crls, const X509_CRL *crl)
{
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        const X509_CRL *other = sk_X509_CRL_value(crls, i);
        if (X509_CRL_cmp(crl, other) == 0 && expires_before(dates_of(crl), dates_of(other)))
            return true;
    }
    return false;
}

struct validity crls_dates(const crl_stack *crls)
{
    struct validity first = {0};
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        const X509_CRL *crl = sk_X509_CRL_value(crls, i);
        if (expires_before(dates_of(crl), first) && !is_replaced(crls, crl))
            first = dates_of(crl);
    }
    return first;
}

bool crls_have_expired(const crl_stack *crls)
{
    time_t expires_at = crls_dates(crls).expires_at;
    return expires_at != 0 && expires_at <= time(NULL);
}

bool crls_have_issuer(const crl_stack *crls, const X509_NAME *issuer)
{
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        if (X509_NAME_cmp(X509_CRL_get_issuer(sk_X509_CRL_value(crls, i)), issuer) == 0)
            return true;
    }
    return false;
}

bool crl_is_signed_by(X509_CRL *crl, X509 *authority)
{
    bool is_signed =
        X509_NAME_cmp(X509_CRL_get_issuer(crl), X509_get_subject_name(authority)) == 0 &&
        X509_CRL_verify(crl, X509_get0_pubkey(authority)) == 1;
    ERR_clear_error();
    return is_signed;
}

bool crls_revoke(const crl_stack *crls, X509 *issuer, X509 *certificate)
{
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(crls, i);
        X509_REVOKED *entry;
        if (X509_CRL_get0_by_cert(crl, &entry, certificate) == 1 && crl_is_signed_by(crl, issuer))
            return true;
    }
    return false;
}
