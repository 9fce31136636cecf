#include "jose/jwk.h"

#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "base/base64.h"
#include "base/utf8.h"

#define MAX_NUMBER_SIZE 2048
#define UNCOMPRESSED_POINT "\x04"

/* The member's text, or NULL. */
static const char *text_of(const json_t *jwk, const char *name)
{
    return json_string_value(json_object_get(jwk, name));
}

/* The member's bytes, or none if it is missing or malformed. Some providers add padding. */
static struct slice bytes_of(const json_t *jwk, const char *name, struct arena *arena)
{
    struct slice encoded = slice_of(text_of(jwk, name) ? text_of(jwk, name) : "");
    while (encoded.length > 0 && encoded.data[encoded.length - 1] == '=')
        encoded.length--;
    struct text decoded = {0};
    bool ok = base64url_decode(encoded, &decoded) && decoded.length <= MAX_NUMBER_SIZE;
    struct slice bytes = ok ? ARENA_JOIN(arena, text_slice(&decoded)) : slice_of("");
    arena->failed |= decoded.failed;
    text_free(&decoded);
    return bytes;
}

static EVP_PKEY *key_from(const char *type, OSSL_PARAM *parameters)
{
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = parameters ? EVP_PKEY_CTX_new_from_name(NULL, type, NULL) : NULL;
    if (!context || EVP_PKEY_fromdata_init(context) != 1 ||
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters) != 1)
        key = NULL;
    EVP_PKEY_CTX_free(context);
    return key;
}

static BIGNUM *number_of(struct slice bytes)
{
    return bytes.length > 0 ? BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.length, NULL)
                            : NULL;
}

static EVP_PKEY *read_rsa(const json_t *jwk, struct arena *arena)
{
    BIGNUM *modulus = number_of(bytes_of(jwk, "n", arena));
    BIGNUM *exponent = number_of(bytes_of(jwk, "e", arena));
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    bool ok = modulus && exponent && builder &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) == 1 &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) == 1;
    OSSL_PARAM *parameters = ok ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    EVP_PKEY *key = key_from("RSA", parameters);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

/* Some libraries drop a coordinate's leading zeros. OpenSSL checks that the point is on the curve.
 */
static EVP_PKEY *read_ec(const json_t *jwk, const struct jws_algorithm *algorithm,
                         struct arena *arena)
{
    static const char zeros[66];
    struct slice x = bytes_of(jwk, "x", arena);
    struct slice y = bytes_of(jwk, "y", arena);
    if (x.length > algorithm->size || y.length > algorithm->size)
        return NULL;
    struct slice point =
        ARENA_JOIN(arena, SLICE(UNCOMPRESSED_POINT), {zeros, algorithm->size - x.length}, x,
                   {zeros, algorithm->size - y.length}, y);
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)algorithm->curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (char *)point.data,
                                          point.length),
        OSSL_PARAM_END};
    return point.length > 0 ? key_from("EC", parameters) : NULL;
}

static EVP_PKEY *read_public_key(const json_t *jwk, const struct jws_algorithm *algorithm,
                                 struct arena *arena)
{
    if (algorithm->family == JWS_ECDSA)
        return read_ec(jwk, algorithm, arena);
    if (algorithm->family != JWS_EDDSA)
        return read_rsa(jwk, arena);
    struct slice x = bytes_of(jwk, "x", arena);
    return EVP_PKEY_new_raw_public_key_ex(NULL, algorithm->key_type, NULL,
                                          (const unsigned char *)x.data, x.length);
}

static bool is_for_verifying(const json_t *jwk)
{
    const json_t *operations = json_object_get(jwk, "key_ops");
    bool may_verify = !operations;
    for (size_t i = 0; i < json_array_size(operations); i++) {
        const char *operation = json_string_value(json_array_get(operations, i));
        may_verify |= operation && strcmp(operation, "verify") == 0;
    }
    const char *use = json_object_get(jwk, "use") ? text_of(jwk, "use") : "sig";
    return may_verify && use && strcmp(use, "sig") == 0;
}

static const struct jws_algorithm *algorithm_of(const json_t *jwk)
{
    const char *type = text_of(jwk, "kty");
    const char *curve = text_of(jwk, "crv");
    const char *name = text_of(jwk, "alg");
    if (type && strcmp(type, "OKP") == 0)
        type = curve;
    return type && (name || !json_object_get(jwk, "alg")) ? jws_algorithm_find(type, curve, name)
                                                          : NULL;
}

/* Returns NULL, or why the key is left out. */
static const char *add_key(struct key_set *set, const json_t *jwk, bool is_published)
{
    if (!is_for_verifying(jwk))
        return "its use or key_ops do not allow verifying";
    struct jws_key key = {.algorithm = algorithm_of(jwk)};
    if (!key.algorithm)
        return "its kty, crv or alg is not one that evenkeel verifies with";
    bool is_hmac = key.algorithm->family == JWS_HMAC;
    if (is_published && (is_hmac || json_object_get(jwk, "d")))
        return "it is a secret or private key, with which any reader could sign";

    if (text_of(jwk, "kid"))
        key.id = arena_copy(&set->arena, slice_of(text_of(jwk, "kid")));
    if (is_hmac)
        key.secret = bytes_of(jwk, "k", &set->arena);
    else
        key.public_key = key_set_adopt(set, read_public_key(jwk, key.algorithm, &set->arena));
    return is_hmac || key.public_key ? key_set_add(set, key) : "its numbers are missing or invalid";
}

static bool add_keys(struct key_set *set, const json_t *keys, bool is_published, struct text *fault)
{
    if (json_array_size(keys) == 0 || json_array_size(keys) > MAX_KEYS) {
        text_printf(fault, "it has %zu keys, and must have 1 to %d", json_array_size(keys),
                    MAX_KEYS);
        return false;
    }
    const char *first_fault = add_key(set, json_array_get(keys, 0), is_published);
    for (size_t i = 1; i < json_array_size(keys); i++)
        add_key(set, json_array_get(keys, i), is_published);
    if (set->arena.failed)
        text_add_string(fault, "it does not fit in memory");
    else if (set->keys.count == 0)
        text_printf(fault, "it has no usable key; as for the first, %s", first_fault);
    return set->keys.count > 0 && !set->arena.failed;
}

/* Jansson's messages quote the text, which may be secret, so only the line is given. */
static bool read_keys(struct key_set *set, struct slice json, bool is_published, struct text *fault)
{
    json_error_t error;
    json = utf8_skip_bom(json);
    json_t *root = json_loadb(json.data, json.length, JSON_REJECT_DUPLICATES, &error);
    const json_t *keys = json_object_get(root, "keys");
    if (!root && json_error_code(&error) == json_error_duplicate_key) {
        text_printf(fault, "its JSON has a name twice, at line %d", error.line);
    } else if (!root) {
        text_printf(fault, "it is not valid JSON, at line %d", error.line);
    } else if (json_is_array(keys)) {
        add_keys(set, keys, is_published, fault);
    } else if (json_object_get(root, "jwks_uri")) {
        text_add_string(fault, "it is an OpenID configuration; use the URL in its jwks_uri");
    } else if (!is_published && json_object_get(root, "kty")) {
        const char *why = add_key(set, root, false);
        if (why)
            text_printf(fault, "its key is not usable: %s", why);
    } else {
        text_add_string(fault, "it is JSON with no list of \"keys\"");
    }
    json_decref(root);
    ERR_clear_error();
    return set->keys.count > 0 && !set->arena.failed;
}

struct key_set *jwks_read_published(struct slice json, struct text *fault)
{
    struct key_set *set = key_set_create(json);
    if (set)
        set->jwks = ARENA_JOIN(&set->arena, json);
    if (!set || set->arena.failed)
        text_add_string(fault, "it does not fit in memory");
    else if (read_keys(set, json, true, fault))
        return set;
    key_set_release(set);
    return NULL;
}

bool jwks_read_private(struct key_set *set, struct slice json, struct text *fault)
{
    return read_keys(set, json, false, fault);
}
