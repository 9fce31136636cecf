#include "upstream/health/scram.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#define GS2_HEADER "n,,"
#define GS2_HEADER_IN_BASE64 "biws"
#define MAX_SALT_SIZE 192
#define BASE64_LENGTH(size) (((size_t)(size) + 2) / 3 * 4)

struct digest_text {
    char string[BASE64_LENGTH(sizeof(struct digest)) + 1];
};

static struct digest_text encode(const struct digest *digest)
{
    struct digest_text text;
    EVP_EncodeBlock((unsigned char *)text.string, digest->bytes, sizeof digest->bytes);
    return text;
}

/* Returns the salt's size, or 0 if it is malformed or too long. */
static size_t decode_salt(struct slice text, unsigned char salt[MAX_SALT_SIZE])
{
    if (text.length == 0 || text.length > BASE64_LENGTH(MAX_SALT_SIZE))
        return 0;
    int size = EVP_DecodeBlock(salt, (const unsigned char *)text.data, (int)text.length);
    if (size <= 0)
        return 0;
    /* OpenSSL counts the padding as zeros. */
    return size - (text.data[text.length - 1] == '=') - (text.data[text.length - 2] == '=');
}

bool scram_init(struct scram *scram)
{
    unsigned char bytes[(sizeof scram->nonce - 1) / 4 * 3];
    if (RAND_bytes(bytes, sizeof bytes) != 1) {
        ERR_clear_error();
        return false;
    }
    EVP_EncodeBlock((unsigned char *)scram->nonce, bytes, sizeof bytes);
    return true;
}

void scram_add_first(const struct scram *scram, const char *user, struct text *out)
{
    text_printf(out, GS2_HEADER "n=%s,r=%s", user, scram->nonce);
}

/* Takes the next attribute. Returns its value, or an empty slice if it has another name. */
static struct slice take_attribute(struct slice *rest, const char *prefix)
{
    struct slice attribute = slice_split(rest, ',');
    return slice_starts_with(attribute, prefix) ? slice_from(attribute, strlen(prefix))
                                                : slice_of("");
}

static bool derive_key(struct scram_key *key, const char *password, struct slice salt,
                       unsigned iterations)
{
    struct digest salt_digest = digest_of(salt);
    if (key->iterations == iterations &&
        slice_equal(digest_slice(&key->salt_digest), digest_slice(&salt_digest)))
        return true;
    bool ok = PKCS5_PBKDF2_HMAC(password, -1, (const unsigned char *)salt.data, (int)salt.length,
                                (int)iterations, EVP_sha256(), sizeof key->salted_password.bytes,
                                key->salted_password.bytes);
    key->salt_digest = salt_digest;
    key->iterations = ok ? iterations : 0;
    return ok;
}

static bool sign(const struct digest *key, struct slice message, struct digest *signature)
{
    return HMAC(EVP_sha256(), key->bytes, sizeof key->bytes, (const unsigned char *)message.data,
                message.length, signature->bytes, NULL) != NULL;
}

/* Computes the client's proof, and the signature that the server must give in return. */
static bool prove(struct scram *scram, const struct scram_key *key, struct slice transcript,
                  struct digest *proof)
{
    struct digest client_key;
    struct digest server_key;
    if (!sign(&key->salted_password, slice_of("Client Key"), &client_key) ||
        !sign(&key->salted_password, slice_of("Server Key"), &server_key))
        return false;
    struct digest stored_key = digest_of(digest_slice(&client_key));
    if (!sign(&stored_key, transcript, proof))
        return false;
    for (size_t i = 0; i < sizeof proof->bytes; i++)
        proof->bytes[i] ^= client_key.bytes[i];
    return sign(&server_key, transcript, &scram->server_signature);
}

const char *scram_add_final(struct scram *scram, const char *user, const char *password,
                            struct slice server_first, struct scram_key *key, struct text *out)
{
    struct slice rest = server_first;
    struct slice nonce = take_attribute(&rest, "r=");
    unsigned char salt[MAX_SALT_SIZE];
    size_t salt_size = decode_salt(take_attribute(&rest, "s="), salt);
    uint64_t iterations;
    if (!slice_starts_with(nonce, scram->nonce) || salt_size == 0 ||
        !slice_to_number(take_attribute(&rest, "i="), &iterations) || iterations == 0)
        return "its SCRAM challenge is malformed";
    if (iterations > SCRAM_MAX_ITERATIONS)
        return "it asks for over 100,000 SCRAM iterations; set this user's password again with a "
               "lower scram_iterations";

    struct text transcript = {0};
    struct digest proof;
    text_printf(&transcript, "n=%s,r=%s,%.*s,c=" GS2_HEADER_IN_BASE64 ",r=%.*s", user, scram->nonce,
                SLICE_ARGS(server_first), SLICE_ARGS(nonce));
    if (!transcript.failed &&
        derive_key(key, password, (struct slice){(const char *)salt, salt_size}, iterations) &&
        prove(scram, key, text_slice(&transcript), &proof))
        text_printf(out, "c=" GS2_HEADER_IN_BASE64 ",r=%.*s,p=%s", SLICE_ARGS(nonce),
                    encode(&proof).string);
    else
        out->failed = true;
    ERR_clear_error();
    text_free(&transcript);
    return NULL;
}

bool scram_verify(const struct scram *scram, struct slice server_final)
{
    return slice_is(take_attribute(&server_final, "v="), encode(&scram->server_signature).string);
}
