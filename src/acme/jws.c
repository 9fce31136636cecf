#include "acme/jws.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "base/base64.h"
#include "base/digest.h"
#include "base/json.h"

#define NUMBER_SIZE 32 /* of a coordinate, and of each half of a signature */
#define MAX_DER_SIGNATURE_SIZE 80

static void put_encoded(struct json_writer *json, const char *key, struct slice bytes)
{
    struct text encoded = {0};
    base64url_encode(bytes, &encoded);
    json_put_string(json, key, text_string(&encoded));
    json->out->failed |= encoded.failed;
    text_free(&encoded);
}

static void put_coordinate(struct json_writer *json, const char *key, EVP_PKEY *pair,
                           const char *parameter)
{
    BIGNUM *number = NULL;
    unsigned char bytes[NUMBER_SIZE];
    if (EVP_PKEY_get_bn_param(pair, parameter, &number) &&
        BN_bn2binpad(number, bytes, sizeof bytes) == sizeof bytes)
        put_encoded(json, key, (struct slice){(const char *)bytes, sizeof bytes});
    else
        json->out->failed = true;
    BN_free(number);
}

/* A thumbprint needs just these members, in this order. */
static void put_jwk(struct json_writer *json, const char *key, EVP_PKEY *pair)
{
    json_open(json, key, '{');
    json_put_string(json, "crv", "P-256");
    json_put_string(json, "kty", "EC");
    put_coordinate(json, "x", pair, OSSL_PKEY_PARAM_EC_PUB_X);
    put_coordinate(json, "y", pair, OSSL_PKEY_PARAM_EC_PUB_Y);
    json_close(json, '}');
}

bool jws_add_thumbprint(EVP_PKEY *key, struct text *out)
{
    struct text jwk = {0};
    put_jwk(&(struct json_writer){.out = &jwk}, NULL, key);
    struct digest digest = digest_of(text_slice(&jwk));
    base64url_encode(digest_slice(&digest), out);
    bool ok = !jwk.failed && !out->failed;
    text_free(&jwk);
    return ok;
}

static void write_header(EVP_PKEY *key, const struct jws_header *header, struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    json_put_string(&json, "alg", "ES256");
    json_put_string(&json, "nonce", header->nonce);
    json_put_string(&json, "url", header->url);
    if (header->account_url)
        json_put_string(&json, "kid", header->account_url);
    else
        put_jwk(&json, "jwk", key);
    json_close(&json, '}');
}

/* OpenSSL gives a signature as DER, and JWS wants its two numbers side by side. */
static bool sign(EVP_PKEY *key, struct slice input, unsigned char out[2 * NUMBER_SIZE])
{
    unsigned char der[MAX_DER_SIGNATURE_SIZE];
    size_t length = sizeof der;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_signed =
        context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, der, &length, (const unsigned char *)input.data, input.length) == 1;
    EVP_MD_CTX_free(context);
    const unsigned char *start = der;
    ECDSA_SIG *pair = is_signed ? d2i_ECDSA_SIG(NULL, &start, (long)length) : NULL;
    bool ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), out, NUMBER_SIZE) == NUMBER_SIZE &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), out + NUMBER_SIZE, NUMBER_SIZE) == NUMBER_SIZE;
    ECDSA_SIG_free(pair);
    return ok;
}

bool jws_sign(EVP_PKEY *key, const struct jws_header *header, struct slice payload,
              struct text *out)
{
    struct text protected = {0};
    struct text input = {0};
    unsigned char signature[2 * NUMBER_SIZE];
    write_header(key, header, &protected);
    base64url_encode(text_slice(&protected), &input);
    text_add_string(&input, ".");
    base64url_encode(payload, &input);
    bool ok = !protected.failed && !input.failed && sign(key, text_slice(&input), signature);
    if (ok) {
        struct json_writer json = {.out = out};
        json_open(&json, NULL, '{');
        put_encoded(&json, "protected", text_slice(&protected));
        put_encoded(&json, "payload", payload);
        put_encoded(&json, "signature", (struct slice){(const char *)signature, sizeof signature});
        json_close(&json, '}');
    }
    text_free(&protected);
    text_free(&input);
    return ok && !out->failed;
}
