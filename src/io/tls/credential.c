#include "io/tls/credential.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/macros.h"
#include "base/text_file.h"

#define PEM_BEGIN "-----BEGIN "
#define OR_SAVE_AS_UTF8 ", or save it as UTF-8 if it is " UNREAD_ENCODINGS

const char *openssl_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "out of memory";
}

/* Keeps OpenSSL from prompting for a password on the terminal. */
static int refuse_password(char *buffer UNUSED, int size UNUSED, int is_writing UNUSED,
                           void *was_asked)
{
    *(bool *)was_asked = true;
    return -1;
}

static BIO *source_of(struct slice pem)
{
    return BIO_new_mem_buf(pem.data ? pem.data : "", (int)pem.length);
}

/* DER starts with the tag of a sequence, which is also the digit 0. */
bool is_der(struct slice content)
{
    return slice_starts_with(content, "0") &&
           !memmem(content.data, content.length, PEM_BEGIN, strlen(PEM_BEGIN));
}

bool pem_ends_in_first_line(struct slice pem)
{
    while (pem.length > 0 && pem.data[pem.length - 1] == '\n')
        pem.length--;
    const char *newline = pem.length > 0 ? memrchr(pem.data, '\n', pem.length) : NULL;
    struct slice last = newline ? slice_from(pem, newline + 1 - pem.data) : pem;
    return last.length > 0 &&
           memcmp(last.data, PEM_BEGIN, MIN(last.length, strlen(PEM_BEGIN))) == 0;
}

const char *credential_read_chain(struct credential *credential, struct slice pem)
{
    BIO *source = source_of(pem);
    credential->chain = sk_X509_new_null();
    bool ok = source && credential->chain;
    bool is_encrypted = false;
    X509 *next;
    while (ok && (next = PEM_read_bio_X509_AUX(source, NULL, refuse_password, &is_encrypted))) {
        ok = sk_X509_push(credential->chain, next) > 0;
        if (!ok)
            X509_free(next);
    }
    bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    BIO_free(source);
    if (!ok)
        return "does not fit in memory";
    if (!is_at_end)
        return "has a certificate that is damaged or cut short; copy the file again";
    if (sk_X509_num(credential->chain) == 0)
        return "holds no PEM certificate; if it is DER, convert it with 'openssl x509 -inform "
               "der'" OR_SAVE_AS_UTF8;
    return NULL;
}

const char *credential_read_key(struct credential *credential, struct slice pem)
{
    BIO *source = source_of(pem);
    bool is_encrypted = false;
    if (source)
        credential->key = PEM_read_bio_PrivateKey(source, NULL, refuse_password, &is_encrypted);
    ERR_clear_error();
    BIO_free(source);
    if (credential->key)
        return NULL;
    return is_encrypted ? "is encrypted; write a plain copy with 'openssl pkey -in FILE -out NEW'"
                        : "holds no readable PEM private key; name the key's file with "
                          "'key'" OR_SAVE_AS_UTF8;
}

bool credential_find_leaf(struct credential *credential)
{
    for (int i = 0; !credential->leaf && i < sk_X509_num(credential->chain); i++) {
        if (X509_check_private_key(sk_X509_value(credential->chain, i), credential->key))
            credential->leaf = sk_X509_delete(credential->chain, i);
    }
    ERR_clear_error();
    return credential->leaf != NULL;
}

void credential_finish(struct credential *credential)
{
    X509_free(credential->leaf);
    sk_X509_pop_free(credential->chain, X509_free);
    EVP_PKEY_free(credential->key);
    *credential = (struct credential){0};
}

bool credential_copy(struct credential *copy, const struct credential *credential)
{
    *copy = (struct credential){0};
    if (credential->chain && !(copy->chain = X509_chain_up_ref(credential->chain)))
        return false;
    if (credential->leaf && X509_up_ref(credential->leaf))
        copy->leaf = credential->leaf;
    if (credential->key && EVP_PKEY_up_ref(credential->key))
        copy->key = credential->key;
    if (copy->leaf == credential->leaf && copy->key == credential->key)
        return true;
    credential_finish(copy);
    return false;
}

static void finish_kept(void *credential)
{
    credential_finish(credential);
}

struct credential *credential_keep(struct arena *arena, const struct credential *credential)
{
    struct credential *copy = arena_take(arena, sizeof *copy);
    return arena_adopt(arena, copy && credential_copy(copy, credential) ? copy : NULL, finish_kept);
}

time_t asn1_seconds(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

time_t credential_valid_from(const struct credential *credential)
{
    return asn1_seconds(X509_get0_notBefore(credential->leaf));
}

time_t credential_valid_until(const struct credential *credential)
{
    return asn1_seconds(X509_get0_notAfter(credential->leaf));
}

static struct slice bytes_of(const ASN1_STRING *string)
{
    return (struct slice){(const char *)ASN1_STRING_get0_data(string), ASN1_STRING_length(string)};
}

struct slice credential_signature(const struct credential *credential)
{
    const ASN1_BIT_STRING *signature;
    X509_get0_signature(&signature, NULL, credential->leaf);
    return bytes_of(signature);
}

static bool names_a_host(const X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool has_host = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type = sk_GENERAL_NAME_value(names, i)->type;
        has_host |= type == GEN_DNS || type == GEN_IPADD;
    }
    GENERAL_NAMES_free(names);
    char common[256] = "";
    X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, common,
                              sizeof common);
    return has_host || strcmp(common, "localhost") == 0 ||
           (strchr(common, '.') && !strchr(common, ' '));
}

static bool is_authority(X509 *certificate)
{
    return X509_check_ca(certificate) && !names_a_host(certificate);
}

bool credential_has_only_authorities(const struct credential *credential)
{
    for (int i = 0; i < sk_X509_num(credential->chain); i++) {
        if (!is_authority(sk_X509_value(credential->chain, i)))
            return false;
    }
    return true;
}

bool credential_try_key(struct credential *credential, EVP_PKEY *key)
{
    for (int i = 0; !credential->leaf && i < sk_X509_num(credential->chain); i++) {
        X509 *certificate = sk_X509_value(credential->chain, i);
        if (X509_check_private_key(certificate, key) && !is_authority(certificate) &&
            EVP_PKEY_up_ref(key)) {
            credential->key = key;
            credential->leaf = sk_X509_delete(credential->chain, i);
        }
    }
    ERR_clear_error();
    return credential->leaf != NULL;
}

void credential_each_name(const struct credential *credential,
                          void (*visit)(struct slice name, void *context), void *context)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(credential->leaf, NID_subject_alt_name, NULL, NULL);
    bool has_any = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        has_any |= name->type == GEN_DNS;
        if (name->type == GEN_DNS)
            visit(bytes_of(name->d.dNSName), context);
    }
    GENERAL_NAMES_free(names);

    const X509_NAME *subject = X509_get_subject_name(credential->leaf);
    int common = has_any ? -1 : X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (common >= 0)
        visit(bytes_of(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common))), context);
}

bool tls_session_cert_expired(SSL_SESSION *session)
{
    const X509 *peer = SSL_SESSION_get0_peer(session);
    return peer && X509_cmp_current_time(X509_get0_notAfter(peer)) <= 0;
}
