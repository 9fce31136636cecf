#include "io/tls/setup/trust.h"

#include <openssl/x509v3.h>

#include "base/hash.h"
#include "io/tls/setup/load.h"

const char *distinguished_name(struct arena *arena, const X509_NAME *name)
{
    BIO *out = BIO_new(BIO_s_mem());
    char *bytes = "";
    long length = out && X509_NAME_print_ex(out, name, 0, XN_FLAG_RFC2253) > 0
                      ? BIO_get_mem_data(out, &bytes)
                      : 0;
    const char *text = ARENA_JOIN(arena, {bytes, length}).data;
    BIO_free(out);
    return text;
}

/* A list of an intermediate that only clients send cannot be checked until a handshake. */
static void check_signatures(struct reader *reader, const struct client_trust *trust,
                             const struct pem_file *file)
{
    const STACK_OF(X509) *authorities = trust->authorities->chain;
    bool has_known_issuer = false;
    for (int i = 0; i < sk_X509_CRL_num(trust->crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(trust->crls, i);
        const X509_NAME *issuer = X509_CRL_get_issuer(crl);
        bool is_named = false;
        bool is_signed = false;
        for (int k = 0; !is_signed && k < sk_X509_num(authorities); k++) {
            X509 *authority = sk_X509_value(authorities, k);
            is_named |= X509_NAME_cmp(issuer, X509_get_subject_name(authority)) == 0;
            is_signed = crl_is_signed_by(crl, authority);
        }
        has_known_issuer |= is_named;
        if (is_named && !is_signed)
            report_error(reader->problems, file->node->position,
                         "%s has a list from '%s' that the key of that authority in client_ca did "
                         "not sign; get the list again",
                         file->path, distinguished_name(reader->arena, issuer));
        if (X509_CRL_get_ext_by_NID(crl, NID_delta_crl, -1) >= 0)
            report_error(reader->problems, file->node->position,
                         "%s has a delta list, which would be ignored; use only complete lists",
                         file->path);
    }
    if (!has_known_issuer)
        report_error(reader->problems, file->node->position,
                     "%s is from '%s', which is not in client_ca; use a list of an authority that "
                     "is, or add that intermediate to client_ca",
                     file->path,
                     distinguished_name(reader->arena,
                                        X509_CRL_get_issuer(sk_X509_CRL_value(trust->crls, 0))));
}

static bool has_intermediate(const STACK_OF(X509) * authorities, X509 *authority)
{
    for (int i = 0; i < sk_X509_num(authorities); i++) {
        X509 *other = sk_X509_value(authorities, i);
        if (other != authority && X509_check_issued(authority, other) == X509_V_OK)
            return true;
    }
    return false;
}

static void warn_of_refused_clients(struct reader *reader, const struct client_trust *trust,
                                    const struct pem_file *file)
{
    const STACK_OF(X509) *authorities = trust->authorities->chain;
    for (int i = 0; i < sk_X509_num(authorities); i++) {
        X509 *authority = sk_X509_value(authorities, i);
        const X509_NAME *name = X509_get_subject_name(authority);
        if (!crls_have_issuer(trust->crls, name) && !has_intermediate(authorities, authority))
            report_warning(reader->problems, file->node->position,
                           "%s has no list from '%s', so the clients of that authority are "
                           "refused; add its list",
                           file->path, distinguished_name(reader->arena, name));
    }
    if (crls_have_expired(trust->crls))
        report_warning(reader->problems, file->node->position,
                       "%s expired on %.10s, so the clients of its authority are refused; renew it",
                       file->path,
                       timestamp_of(crls_dates(trust->crls).expires_at * SECOND).string);
}

struct client_trust load_trust(struct reader *reader, const struct pem_file *authorities,
                               const struct pem_file *crls, bool is_required)
{
    struct client_trust trust = {
        .authorities = load_chain(reader, authorities),
        .is_required = is_required,
        .id = hash_seeded(crls->content, hash_seeded(authorities->content, is_required)),
    };
    if (!crls->content.data)
        return trust;
    crl_stack *lists;
    const char *fault = crls_read(reader->arena, crls->content, &lists);
    if (fault) {
        report_error(reader->problems, crls->node->position, "%s %s", crls->path, fault);
    } else if (trust.authorities) {
        trust.crls = lists;
        check_signatures(reader, &trust, crls);
        if (!reader->problems->has_error)
            warn_of_refused_clients(reader, &trust, crls);
    }
    return trust;
}
