#include "jose/algorithm.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

#include "base/macros.h"

#define MIN_RSA_BITS 2048
#define MAX_RSA_BITS 8192
#define MAX_RSA_EXPONENT_BITS 64

/* The first row for a type and curve is its usual algorithm. */
static const struct jws_algorithm algorithms[] = {
    {"HS256", JWS_HMAC, "oct", NULL, "SHA256", 32},
    {"HS384", JWS_HMAC, "oct", NULL, "SHA384", 48},
    {"HS512", JWS_HMAC, "oct", NULL, "SHA512", 64},
    {"RS256", JWS_RSA, "RSA", NULL, "SHA256", 0},
    {"RS384", JWS_RSA, "RSA", NULL, "SHA384", 0},
    {"RS512", JWS_RSA, "RSA", NULL, "SHA512", 0},
    {"PS256", JWS_RSA_PSS, "RSA", NULL, "SHA256", 0},
    {"PS384", JWS_RSA_PSS, "RSA", NULL, "SHA384", 0},
    {"PS512", JWS_RSA_PSS, "RSA", NULL, "SHA512", 0},
    {"ES256", JWS_ECDSA, "EC", "P-256", "SHA256", 32},
    {"ES384", JWS_ECDSA, "EC", "P-384", "SHA384", 48},
    {"ES512", JWS_ECDSA, "EC", "P-521", "SHA512", 66},
    {"EdDSA", JWS_EDDSA, "ED25519", "Ed25519", NULL, 32},
    {"EdDSA", JWS_EDDSA, "ED448", "Ed448", NULL, 57},
};

/* RFC 9864 also names each form of EdDSA by its curve. */
bool jws_algorithm_is_named(const struct jws_algorithm *algorithm, const char *name)
{
    return strcmp(name, algorithm->name) == 0 ||
           (algorithm->family == JWS_EDDSA && algorithm->curve &&
            strcmp(name, algorithm->curve) == 0);
}

bool jws_algorithm_exists(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(algorithms); i++) {
        if (jws_algorithm_is_named(&algorithms[i], name))
            return true;
    }
    return false;
}

const struct jws_algorithm *jws_algorithm_find(const char *key_type, const char *curve,
                                               const char *name)
{
    for (const struct jws_algorithm *each = algorithms; each < algorithms + LENGTH_OF(algorithms);
         each++) {
        if (strcasecmp(each->key_type, key_type) == 0 &&
            (!each->curve || (curve && strcasecmp(each->curve, curve) == 0)) &&
            (!name || jws_algorithm_is_named(each, name)))
            return each;
    }
    return NULL;
}

static const char *rsa_weakness(const EVP_PKEY *key)
{
    int bits = EVP_PKEY_get_bits(key);
    if (bits < MIN_RSA_BITS || bits > MAX_RSA_BITS)
        return "an RSA key must have 2048 to 8192 bits";
    /* With an exponent of 1, anyone could sign. */
    BIGNUM *exponent = NULL;
    bool is_sound = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) == 1 &&
                    BN_is_odd(exponent) && !BN_is_one(exponent) &&
                    BN_num_bits(exponent) <= MAX_RSA_EXPONENT_BITS;
    BN_free(exponent);
    return is_sound ? NULL : "its RSA exponent is not valid";
}

const char *jws_key_weakness(const struct jws_key *key)
{
    enum jws_family family = key->algorithm->family;
    if (family == JWS_HMAC && key->secret.length < key->algorithm->size)
        return "a secret must have at least 32 bytes, or 48 for HS384 and 64 for HS512";
    return family == JWS_RSA || family == JWS_RSA_PSS ? rsa_weakness(key->public_key) : NULL;
}

static const unsigned char *bytes_of(struct slice slice)
{
    return (const unsigned char *)slice.data;
}

static bool verify_hmac(const struct jws_key *key, struct slice message, struct slice signature)
{
    unsigned char mac[EVP_MAX_MD_SIZE];
    size_t length;
    return EVP_Q_mac(NULL, "HMAC", NULL, key->algorithm->digest, NULL, key->secret.data,
                     key->secret.length, bytes_of(message), message.length, mac, sizeof mac,
                     &length) &&
           length == signature.length && CRYPTO_memcmp(mac, signature.data, length) == 0;
}

static bool verify_with_public_key(const struct jws_key *key, struct slice message,
                                   struct slice signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *options = NULL;
    bool ok = context && EVP_DigestVerifyInit_ex(context, &options, key->algorithm->digest, NULL,
                                                 NULL, key->public_key, NULL) == 1;
    if (ok && key->algorithm->family == JWS_RSA_PSS)
        ok = EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) > 0 &&
             EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) > 0;
    ok = ok && EVP_DigestVerify(context, bytes_of(signature), signature.length, bytes_of(message),
                                message.length) == 1;
    EVP_MD_CTX_free(context);
    return ok;
}

/* JWS gives the signature's two numbers side by side, and OpenSSL wants them in DER. */
static bool verify_ecdsa(const struct jws_key *key, struct slice message, struct slice signature)
{
    size_t size = key->algorithm->size;
    if (signature.length != 2 * size)
        return false;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(bytes_of(signature), (int)size, NULL);
    BIGNUM *s = BN_bin2bn(bytes_of(signature) + size, (int)size, NULL);
    unsigned char *der = NULL;
    int length = 0;
    if (pair && r && s && ECDSA_SIG_set0(pair, r, s) == 1) {
        length = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    bool ok =
        length > 0 && verify_with_public_key(key, message, (struct slice){(char *)der, length});
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return ok;
}

bool jws_key_verifies(const struct jws_key *key, struct slice message, struct slice signature)
{
    enum jws_family family = key->algorithm->family;
    bool ok = family == JWS_HMAC    ? verify_hmac(key, message, signature)
              : family == JWS_ECDSA ? verify_ecdsa(key, message, signature)
                                    : verify_with_public_key(key, message, signature);
    ERR_clear_error();
    return ok;
}
