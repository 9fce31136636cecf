#include "auth/basic/credentials.h"

#include <openssl/evp.h>
#include <pthread.h>

#include "base/random.h"

#define SCHEME "Basic"
#define MAX_TOKEN_LENGTH ((MAX_CREDENTIALS_LENGTH + 2) / 3 * 4)

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static uint64_t key[2];

static void make_key(void)
{
    for (size_t i = 0; i < LENGTH_OF(key); i++)
        key[i] = random_seed();
}

struct slice credentials_token(struct slice value)
{
    struct slice scheme = slice_split(&value, ' ');
    return slice_is_any_case(scheme, SCHEME) ? slice_trim(value) : (struct slice){0};
}

/* Some clients leave the padding out. */
static bool decode_base64(struct slice token, struct credentials *credentials)
{
    while (token.length > 0 && token.data[token.length - 1] == '=')
        token.length--;
    size_t length = token.length * 3 / 4;
    if (length == 0 || length > MAX_CREDENTIALS_LENGTH || token.length % 4 == 1 ||
        memchr(token.data, '=', token.length))
        return false;
    unsigned char padded[MAX_TOKEN_LENGTH + 3];
    memset(mempcpy(padded, token.data, token.length), '=', 3);
    credentials->length = length;
    return EVP_DecodeBlock((unsigned char *)credentials->text, padded,
                           (int)roundup(token.length, 4)) >= (int)length;
}

bool credentials_decode(struct slice token, struct credentials *credentials)
{
    credentials->length = 0;
    if (!decode_base64(token, credentials) || memchr(credentials->text, '\0', credentials->length))
        return false;
    const char *colon = memchr(credentials->text, ':', credentials->length);
    if (!colon)
        return false;
    credentials->name_length = colon - credentials->text;
    if (credentials_password(credentials).length > MAX_PASSWORD_LENGTH)
        return false;

    /* No client sees a digest, so none can extend one, and the key needs no HMAC. */
    pthread_once(&key_once, make_key);
    memcpy(credentials->key, key, sizeof credentials->key);
    credentials->digest = digest_of(
        (struct slice){(const char *)credentials, sizeof credentials->key + credentials->length});
    return true;
}
