#include "acme/keys.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/digest.h"
#include "base/random.h"

#define ACME_IDENTIFIER_OID "1.3.6.1.5.5.7.1.31"
#define CHALLENGE_VALIDITY_SECONDS (7L * 24 * 3600)

EVP_PKEY *acme_key_create(void)
{
    return EVP_EC_gen(SN_X9_62_prime256v1);
}

EVP_PKEY *acme_key_read(struct slice pem)
{
    struct credential holder = {0};
    char group[32];
    if (!credential_read_key(&holder, pem) &&
        EVP_PKEY_get_group_name(holder.key, group, sizeof group, NULL) &&
        strcmp(group, SN_X9_62_prime256v1) == 0)
        return holder.key;
    credential_finish(&holder);
    ERR_clear_error();
    return NULL;
}

/* Moves what a memory BIO holds to `out`, and frees the BIO. */
static bool drain_bio(BIO *bio, bool is_written, struct text *out)
{
    char *data = NULL;
    long length = is_written ? BIO_get_mem_data(bio, &data) : 0;
    text_add(out, (struct slice){data, length});
    BIO_free(bio);
    return is_written && !out->failed;
}

bool acme_key_write(EVP_PKEY *key, struct text *out)
{
    BIO *bio = BIO_new(BIO_s_mem());
    return drain_bio(bio, bio && PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL),
                     out);
}

bool acme_credential_write(const struct credential *credential, struct text *out)
{
    BIO *bio = BIO_new(BIO_s_mem());
    bool ok =
        bio && acme_key_write(credential->key, out) && PEM_write_bio_X509(bio, credential->leaf);
    for (int i = 0; ok && i < sk_X509_num(credential->chain); i++)
        ok = PEM_write_bio_X509(bio, sk_X509_value(credential->chain, i));
    return drain_bio(bio, ok, out);
}

static X509_EXTENSION *alternative_names_of(const char *names)
{
    struct text list = {0};
    for (struct slice rest = slice_of(names); rest.length > 0;) {
        struct slice name = slice_split(&rest, ',');
        text_printf(&list, "%sDNS:%.*s", list.length > 0 ? "," : "", SLICE_ARGS(name));
    }
    X509_EXTENSION *extension =
        list.failed ? NULL
                    : X509V3_EXT_nconf_nid(NULL, NULL, NID_subject_alt_name, text_string(&list));
    text_free(&list);
    return extension;
}

static bool add_common_name(X509_NAME *subject, struct slice name)
{
    return X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC,
                                      (const unsigned char *)name.data, (int)name.length, -1, 0);
}

static bool add_requested_names(X509_REQ *request, const char *names)
{
    struct slice first = {names, strcspn(names, ",")};
    STACK_OF(X509_EXTENSION) *extensions = sk_X509_EXTENSION_new_null();
    X509_EXTENSION *extension = alternative_names_of(names);
    bool ok = extensions && extension && sk_X509_EXTENSION_push(extensions, extension) > 0 &&
              X509_REQ_add_extensions(request, extensions);
    sk_X509_EXTENSION_free(extensions);
    X509_EXTENSION_free(extension);
    return ok && (first.length > ub_common_name ||
                  add_common_name(X509_REQ_get_subject_name(request), first));
}

bool acme_csr_write(EVP_PKEY *key, const char *names, struct text *out)
{
    X509_REQ *request = X509_REQ_new();
    BIO *bio = BIO_new(BIO_s_mem());
    bool ok = request && bio && add_requested_names(request, names) &&
              X509_REQ_set_pubkey(request, key) && X509_REQ_sign(request, key, EVP_sha256()) > 0 &&
              i2d_X509_REQ_bio(bio, request);
    X509_REQ_free(request);
    return drain_bio(bio, ok, out);
}

/* A leaf may come alone, when a root has signed it. */
static bool chain_signs_leaf(const struct credential *credential)
{
    bool is_signed = sk_X509_num(credential->chain) == 0;
    for (int i = 0; !is_signed && i < sk_X509_num(credential->chain); i++) {
        EVP_PKEY *key = X509_get0_pubkey(sk_X509_value(credential->chain, i));
        is_signed = key && X509_verify(credential->leaf, key) == 1;
    }
    ERR_clear_error();
    return is_signed;
}

const char *acme_credential_read(struct credential *credential, struct slice chain,
                                 struct slice key)
{
    if (credential_read_chain(credential, chain))
        return "is not a whole PEM chain";
    if (credential_read_key(credential, key) || !credential_find_leaf(credential))
        return "is not for its key";
    if (!chain_signs_leaf(credential))
        return "is not signed by its chain";
    if (credential_valid_until(credential) <= credential_valid_from(credential))
        return "ends before it begins";
    return NULL;
}

static bool has_name(const struct credential *credential, struct slice name)
{
    return X509_check_host(credential->leaf, name.data, name.length,
                           X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) == 1;
}

size_t acme_credential_count_names(const struct credential *credential, const char *names)
{
    size_t count = 0;
    for (struct slice rest = slice_of(names); rest.length > 0;)
        count += has_name(credential, slice_split(&rest, ','));
    return count;
}

bool acme_credential_has_names(const struct credential *credential, const char *names)
{
    for (struct slice rest = slice_of(names); rest.length > 0;) {
        if (!has_name(credential, slice_split(&rest, ',')))
            return false;
    }
    return true;
}

static X509_EXTENSION *acme_identifier_of(const char *key_authorization)
{
    struct digest digest = digest_of(slice_of(key_authorization));
    struct text value = {0};
    text_printf(&value, "critical,DER:%02x%02zx", V_ASN1_OCTET_STRING, sizeof digest.bytes);
    for (size_t i = 0; i < sizeof digest.bytes; i++)
        text_add_number(&value, digest.bytes[i], 16, 2);
    X509_EXTENSION *extension =
        value.failed ? NULL : X509V3_EXT_nconf(NULL, NULL, ACME_IDENTIFIER_OID, value.data);
    text_free(&value);
    return extension;
}

/* Frees the extension, which may be NULL. */
static bool add_extension(X509 *certificate, X509_EXTENSION *extension)
{
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

bool acme_credential_for_challenge(struct credential *credential, const char *name,
                                   const char *key_authorization)
{
    X509 *leaf = credential->leaf = X509_new();
    credential->key = acme_key_create();
    return leaf && credential->key && X509_set_version(leaf, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(leaf), random_seed() | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(leaf), -CHALLENGE_VALIDITY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(leaf), CHALLENGE_VALIDITY_SECONDS) &&
           add_common_name(X509_get_subject_name(leaf), slice_of("ACME challenge")) &&
           X509_set_issuer_name(leaf, X509_get_subject_name(leaf)) &&
           X509_set_pubkey(leaf, credential->key) &&
           add_extension(leaf, alternative_names_of(name)) &&
           add_extension(leaf, acme_identifier_of(key_authorization)) &&
           X509_sign(leaf, credential->key, EVP_sha256()) > 0;
}
