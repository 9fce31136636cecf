#include "auth/basic/htpasswd/password_hash.h"

#include <crypt.h>
#include <stdio.h>

#define OPENSSL_API_COMPAT 10101 /* for the SHA1_* calls, which neither allocate nor fail */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "auth/basic/htpasswd/apr1.h"
#include "base/macros.h"

#define SHA1_PREFIX "{SHA}"
#define ROUNDS_PREFIX "rounds="
#define DAMAGED "the hash is cut short or damaged; set the password again with htpasswd -B"
#define ALPHANUMERIC "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define CRYPT_DIGITS "./" ALPHANUMERIC
#define BASE64_DIGITS "+/=" ALPHANUMERIC

/* Every wrong password pays for the file's highest cost, so one absurd cost would stop all
 * sign-ins. Each of these takes some seconds. */
#define MAX_BCRYPT_COST 17
#define MAX_SHA_ROUNDS 10000000

/* A hash is a prefix, a cost, a salt that ends in '$', and a checksum. Only the last is always
 * there. */
struct hash_format {
    const char *prefix;
    const char *(*take_cost)(struct slice *rest); /* returns NULL, or what is wrong */
    size_t max_salt;
    size_t checksum_length; /* with the salt, if no '$' divides them */
    const char *digits;
    bool (*compute)(const char *password, const char *setting, char out[CRYPT_OUTPUT_SIZE]);
    const char *weakness;
};

static bool consists_of(struct slice text, const char *digits)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!is_one_of(text.data[i], digits))
            return false;
    }
    return true;
}

static const char *take_bcrypt_cost(struct slice *rest)
{
    struct slice digits = slice_split(rest, '$');
    uint64_t cost;
    if (digits.length != 2 || !slice_to_number(digits, &cost) || cost < 4)
        return DAMAGED;
    return cost > MAX_BCRYPT_COST ? "bcrypt's cost is over 17, which is too slow; use a lower one"
                                  : NULL;
}

static const char *take_sha_rounds(struct slice *rest)
{
    if (!slice_starts_with(*rest, ROUNDS_PREFIX))
        return NULL;
    struct slice digits = slice_from(slice_split(rest, '$'), strlen(ROUNDS_PREFIX));
    uint64_t rounds;
    if (!slice_to_number(digits, &rounds) || digits.data[0] == '0' || rounds < 1000)
        return DAMAGED;
    return rounds > MAX_SHA_ROUNDS ? "the hash has over 10 million rounds, which is too slow; use "
                                     "fewer"
                                   : NULL;
}

static bool compute_crypt(const char *password, const char *setting, char out[CRYPT_OUTPUT_SIZE])
{
    struct crypt_data data = {0};
    bool ok = crypt_rn(password, setting, &data, sizeof data) != NULL;
    memcpy(out, data.output, CRYPT_OUTPUT_SIZE);
    return ok;
}

static bool compute_apr1(const char *password, const char *setting, char out[CRYPT_OUTPUT_SIZE])
{
    struct slice rest = slice_of(setting + strlen(APR1_PREFIX));
    apr1_hash(slice_of(password), slice_split(&rest, '$'), out);
    return true;
}

static bool compute_sha1(const char *password, const char *setting UNUSED,
                         char out[CRYPT_OUTPUT_SIZE])
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA_CTX sha;
    SHA1_Init(&sha);
    SHA1_Update(&sha, password, strlen(password));
    SHA1_Final(digest, &sha);
    EVP_EncodeBlock((unsigned char *)stpcpy(out, SHA1_PREFIX), digest, sizeof digest);
    return true;
}

static const struct hash_format formats[] = {
    {"$2y$", take_bcrypt_cost, 0, 53, CRYPT_DIGITS, compute_crypt, NULL},
    {"$2b$", take_bcrypt_cost, 0, 53, CRYPT_DIGITS, compute_crypt, NULL},
    {"$2a$", take_bcrypt_cost, 0, 53, CRYPT_DIGITS, compute_crypt, NULL},
    {"$5$", take_sha_rounds, 16, 43, CRYPT_DIGITS, compute_crypt, NULL},
    {"$6$", take_sha_rounds, 16, 86, CRYPT_DIGITS, compute_crypt, NULL},
    {"$y$j9T$", NULL, 86, 43, CRYPT_DIGITS, compute_crypt, NULL}, /* as mkpasswd writes it */
    {"$1$", NULL, 8, 22, CRYPT_DIGITS, compute_crypt, NULL},
    {APR1_PREFIX, NULL, APR1_MAX_SALT, 22, CRYPT_DIGITS, compute_apr1, NULL},
    {SHA1_PREFIX, NULL, 0, 28, BASE64_DIGITS, compute_sha1,
     "SHA-1 with no salt is quick to crack; set the password again with htpasswd -B"},
};

static const struct hash_format des_format = {
    "",
    NULL,
    0,
    13,
    CRYPT_DIGITS,
    compute_crypt,
    "this is read as DES crypt, which checks only 8 characters of a password; set the password "
    "again with htpasswd -B"};

static const struct hash_format *find_format(struct slice text)
{
    for (size_t i = 0; i < LENGTH_OF(formats); i++) {
        if (slice_starts_with(text, formats[i].prefix))
            return &formats[i];
    }
    /* The last digit of DES crypt holds only four bits, which rules out most plain text. */
    bool is_des = text.length == des_format.checksum_length && consists_of(text, CRYPT_DIGITS) &&
                  is_one_of(text.data[text.length - 1], ".26AEIMQUYcgkosw");
    return is_des ? &des_format : NULL;
}

static const char *explain_unknown(struct slice text)
{
    if (text.length == 0)
        return "the user has no password; set one with htpasswd -B";
    if (is_one_of(text.data[0], "${") && !slice_starts_with(text, "{PLAIN}"))
        return "the hash is of an unknown kind; set the password again with htpasswd -B";
    if (slice_is(text, "*0"))
        return "htpasswd failed to make this hash; set the password again with htpasswd -B";
    return "the password is not hashed, and plain text is not accepted; set it again with "
           "htpasswd -B";
}

/* libcrypt knows which salts it takes, and which algorithms it was built with. */
static bool is_usable(const struct password_hash *hash)
{
    if (hash->format->compute != compute_crypt)
        return true;
    char setting[CRYPT_OUTPUT_SIZE];
    snprintf(setting, sizeof setting, "%.*s", SLICE_ARGS(hash->text));
    return crypt_checksalt(setting) != CRYPT_SALT_INVALID;
}

const char *password_hash_parse(struct slice text, struct password_hash *hash)
{
    const struct hash_format *format = find_format(text);
    if (!format)
        return explain_unknown(text);
    struct slice rest = slice_from(text, strlen(format->prefix));
    const char *fault = format->take_cost ? format->take_cost(&rest) : NULL;
    if (fault)
        return fault;
    struct password_hash parsed = {format, text, text.length - rest.length};
    if ((format->max_salt > 0 && slice_split(&rest, '$').length > format->max_salt) ||
        rest.length != format->checksum_length || !consists_of(rest, format->digits))
        return DAMAGED;
    if (!is_usable(&parsed))
        return "this system's libcrypt cannot check the hash; set the password again with "
               "htpasswd -B";
    *hash = parsed;
    return NULL;
}

const char *password_hash_weakness(const struct password_hash *hash)
{
    return hash->format->weakness;
}

/* The length counts too, because a longer salt can add a block to every round. */
bool password_hash_costs_same(const struct password_hash *a, const struct password_hash *b)
{
    return a->text.length == b->text.length &&
           slice_equal((struct slice){a->text.data, a->settings_length},
                       (struct slice){b->text.data, b->settings_length});
}

enum password_result password_hash_verify(const struct password_hash *hash, struct slice password)
{
    char phrase[MAX_PASSWORD_LENGTH + 1];
    char stored[CRYPT_OUTPUT_SIZE];
    char computed[CRYPT_OUTPUT_SIZE] = "";
    snprintf(phrase, sizeof phrase, "%.*s", SLICE_ARGS(password));
    snprintf(stored, sizeof stored, "%.*s", SLICE_ARGS(hash->text));
    bool is_computed = hash->format->compute(phrase, stored, computed);
    explicit_bzero(phrase, sizeof phrase);
    if (!is_computed)
        return PASSWORD_UNCHECKED;
    return CRYPTO_memcmp(computed, stored, hash->text.length + 1) == 0 ? PASSWORD_RIGHT
                                                                       : PASSWORD_WRONG;
}
