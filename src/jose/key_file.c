#include "jose/key_file.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/text_file.h"
#include "base/utf8.h"
#include "jose/jwk.h"

#define NO_MEMORY "it does not fit in memory"

static bool contains(struct slice text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part)) != NULL;
}

/* Takes the key, which may be NULL. This function and those below return NULL or a fault. */
static const char *add_public_key(struct key_set *set, EVP_PKEY *public_key)
{
    struct jws_key key = {.public_key = key_set_adopt(set, public_key)};
    const char *type = key.public_key ? EVP_PKEY_get0_type_name(key.public_key) : NULL;
    if (!type)
        return "a key or certificate in it is damaged";
    char group[64];
    const char *curve = EVP_PKEY_get_group_name(key.public_key, group, sizeof group, NULL) == 1
                            ? EC_curve_nid2nist(OBJ_txt2nid(group))
                            : type;
    key.algorithm = jws_algorithm_find(type, curve, NULL);
    return key.algorithm ? key_set_add(set, key)
                         : "a key must be RSA, P-256, P-384, P-521, Ed25519 or Ed448";
}

/* The authorities in a certificate's chain may not sign tokens, so they are left out. */
static const char *add_certificate(struct key_set *set, const unsigned char *der, long size,
                                   X509 **previous)
{
    X509 *certificate = d2i_X509(NULL, &der, size);
    EVP_PKEY *key = certificate ? X509_get0_pubkey(certificate) : NULL;
    bool is_issuer = key && *previous && X509_verify(*previous, key) == 1;
    X509_free(*previous);
    *previous = certificate;
    return is_issuer ? NULL : add_public_key(set, key ? X509_get_pubkey(certificate) : NULL);
}

static const char *add_blocks(struct key_set *set, BIO *pem, size_t count)
{
    const char *fault = NULL;
    X509 *previous = NULL;
    for (size_t i = 0; i < count && !fault; i++) {
        char *label = NULL;
        char *fields = NULL;
        unsigned char *data = NULL;
        long size = 0;
        bool is_whole = PEM_read_bio(pem, &label, &fields, &data, &size) == 1;
        const unsigned char *der = data;
        if (!is_whole)
            fault = "its PEM is damaged or cut short";
        else if (strcmp(label, PEM_STRING_PUBLIC) == 0)
            fault = add_public_key(set, d2i_PUBKEY(NULL, &der, size));
        else if (strcmp(label, PEM_STRING_RSA_PUBLIC) == 0)
            fault = add_public_key(set, d2i_PublicKey(EVP_PKEY_RSA, NULL, &der, size));
        else if (strcmp(label, PEM_STRING_X509) == 0)
            fault = add_certificate(set, der, size, &previous);
        OPENSSL_free(label);
        OPENSSL_free(fields);
        OPENSSL_clear_free(data, size);
    }
    X509_free(previous);
    return fault;
}

static const char *read_pem(struct key_set *set, struct slice text)
{
    struct text clean = {0};
    size_t blocks = 0;
    for (struct slice rest = text; rest.length > 0;) {
        struct slice line = text_file_trim(text_file_take_line(&rest));
        blocks += contains(line, "-----BEGIN");
        text_add(&clean, line);
        text_add_string(&clean, line.length > 0 ? "\n" : "");
    }
    BIO *pem = clean.failed ? NULL : BIO_new_mem_buf(clean.data, (int)clean.length);
    const char *fault = pem ? add_blocks(set, pem, blocks) : NO_MEMORY;
    BIO_free(pem);
    text_free(&clean);
    if (fault || set->keys.count > 0)
        return fault;
    return contains(text, "PRIVATE KEY")
               ? "it holds a private key; give the public key, which 'openssl pkey -pubout' prints"
               : "its PEM has no PUBLIC KEY or CERTIFICATE";
}

static bool is_public_der(struct slice bytes)
{
    const unsigned char *start = (const unsigned char *)bytes.data;
    long size = (long)bytes.length;
    EVP_PKEY *key = d2i_PUBKEY(NULL, &(const unsigned char *){start}, size);
    EVP_PKEY *rsa = d2i_PublicKey(EVP_PKEY_RSA, NULL, &(const unsigned char *){start}, size);
    X509 *certificate = d2i_X509(NULL, &(const unsigned char *){start}, size);
    bool is_public = key || rsa || certificate;
    EVP_PKEY_free(key);
    EVP_PKEY_free(rsa);
    X509_free(certificate);
    return is_public;
}

/* Anyone could sign with a secret that is really a public key, in a form that is not read here.
 * NULs and spaces are dropped first, for the sake of UTF-16, UTF-32 and folded lines. */
static bool may_be_public(struct slice secret, struct arena *arena)
{
    static const char *const marks[] = {"-BEGIN",  "PUBLICKEY",  "\"kty\"", "ssh-rsa",
                                        "ssh-ed2", "ecdsa-sha2", "://"};
    char *packed = arena_take(arena, secret.length + sizeof "===");
    unsigned char *decoded = arena_take(arena, secret.length + sizeof "===");
    if (!packed || !decoded)
        return false;
    struct slice text = {packed, 0};
    for (size_t i = 0; i < secret.length; i++) {
        if (secret.data[i] != '\0' && !is_one_of(secret.data[i], " \t\r\n"))
            packed[text.length++] = secret.data[i];
    }
    for (size_t i = 0; i < LENGTH_OF(marks); i++) {
        if (contains(text, marks[i]))
            return true;
    }
    if (text.length > 0 && packed[0] == '<' && packed[text.length - 1] == '>')
        return true;
    while (text.length % 4 != 0)
        packed[text.length++] = '=';
    int size = EVP_DecodeBlock(decoded, (const unsigned char *)packed, (int)text.length);
    return is_public_der(secret) ||
           (size > 0 && is_public_der((struct slice){(char *)decoded, size}));
}

static const char *read_secret(struct key_set *set, struct slice secret, bool is_text)
{
    if (secret.length == 0)
        return "it is empty";
    if (may_be_public(secret, &set->arena))
        return "it looks like a public key, a URL or a web page, and so cannot be a secret; save a "
               "public key as PEM or JWK, in UTF-8";
    struct slice rest = secret;
    if (is_text && text_file_take_line(&rest).length < secret.length)
        return "it is not PEM or JSON, and a secret must be on one line";
    struct jws_key key = {jws_algorithm_find("oct", NULL, NULL),
                          .secret = ARENA_JOIN(&set->arena, secret)};
    if (secret.length < key.algorithm->size)
        return "it is not PEM or JSON, and a secret must have at least 32 bytes; 'openssl rand "
               "-hex 32' makes one";
    return key_set_add(set, key);
}

static bool is_plain_text(struct slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        if ((unsigned char)bytes.data[i] < ' ' && !is_one_of(bytes.data[i], "\t\r\n"))
            return false;
    }
    return utf8_is_valid(bytes);
}

/* A secret that is text loses the blanks around it. Any other secret is taken byte for byte. */
static bool read_keys(struct key_set *set, struct slice content, struct text *fault)
{
    struct text decoded = {0};
    text_add(&decoded, content);
    bool is_decoded = !text_file_decode(&decoded);
    struct slice text = text_file_trim(text_slice(&decoded));
    bool is_text = is_decoded && is_plain_text(text);

    bool ok;
    if (is_text && slice_starts_with(text, "{")) {
        ok = jwks_read_private(set, text, fault);
    } else {
        const char *why = decoded.failed ? NO_MEMORY
                          : is_decoded && contains(text, "-----BEGIN")
                              ? read_pem(set, text)
                              : read_secret(set, is_text ? text : content, is_text);
        text_add_string(fault, why ? why : "");
        ok = !why;
    }
    text_free(&decoded);
    ERR_clear_error();
    return ok;
}

struct key_set *key_file_read(struct slice content, struct text *fault)
{
    struct key_set *set = key_set_create(content);
    if (!set)
        text_add_string(fault, NO_MEMORY);
    else if (read_keys(set, content, fault))
        return set;
    key_set_release(set);
    return NULL;
}
