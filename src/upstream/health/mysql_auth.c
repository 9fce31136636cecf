#include "upstream/health/mysql_auth.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "upstream/health/wire.h"

#define FAST_AUTH_SUCCESS "\3"
#define PERFORM_FULL_AUTH "\4"
#define SHA256_KEY_REQUEST "\1"
#define CACHING_SHA2_KEY_REQUEST "\2"
#define MAX_RSA_KEY_SIZE 1024

static const char *const plugin_names[] = {
    [MYSQL_NATIVE_PASSWORD] = "mysql_native_password",
    [MYSQL_CACHING_SHA2_PASSWORD] = "caching_sha2_password",
    [MYSQL_SHA256_PASSWORD] = "sha256_password",
    [MYSQL_CLEAR_PASSWORD] = "mysql_clear_password",
};

const char *mysql_plugin_name(enum mysql_plugin plugin)
{
    return plugin_names[plugin];
}

bool mysql_auth_choose(struct mysql_login *login, struct slice plugin_name)
{
    for (enum mysql_plugin plugin = 0; plugin < LENGTH_OF(plugin_names); plugin++) {
        if (slice_is(plugin_name, plugin_names[plugin]) &&
            (plugin != MYSQL_CLEAR_PASSWORD || login->is_secure)) {
            login->plugin = plugin;
            login->awaits_key = false;
            return true;
        }
    }
    return false;
}

/* Adds H(password) XOR H(nonce, H(H(password))). The SHA-2 plugin puts the nonce last instead. */
static void add_scramble(const struct mysql_login *login, const char *password, struct text *out)
{
    bool is_native = login->plugin == MYSQL_NATIVE_PASSWORD;
    const EVP_MD *hash = is_native ? EVP_sha1() : EVP_sha256();
    size_t size = EVP_MD_get_size(hash);
    unsigned char scramble[EVP_MAX_MD_SIZE];
    unsigned char mask[EVP_MAX_MD_SIZE];
    unsigned char salted[EVP_MAX_MD_SIZE + MYSQL_NONCE_SIZE];
    memcpy(salted + (is_native ? 0 : size), login->nonce, MYSQL_NONCE_SIZE);
    if (!EVP_Digest(password, strlen(password), scramble, NULL, hash, NULL) ||
        !EVP_Digest(scramble, size, salted + (is_native ? MYSQL_NONCE_SIZE : 0), NULL, hash,
                    NULL) ||
        !EVP_Digest(salted, size + MYSQL_NONCE_SIZE, mask, NULL, hash, NULL)) {
        ERR_clear_error();
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < size; i++)
        scramble[i] ^= mask[i];
    text_add(out, (struct slice){(const char *)scramble, size});
}

static void add_password_or_ask_for_key(struct mysql_login *login, const char *password,
                                        const char *key_request, struct text *out)
{
    login->awaits_key = !login->is_secure && password[0] != '\0';
    if (login->awaits_key)
        text_add_string(out, key_request);
    else
        wire_add_string(out, password);
}

void mysql_auth_begin(struct mysql_login *login, const char *password, struct text *out)
{
    if (login->plugin == MYSQL_SHA256_PASSWORD)
        add_password_or_ask_for_key(login, password, SHA256_KEY_REQUEST, out);
    else if (login->plugin == MYSQL_CLEAR_PASSWORD)
        wire_add_string(out, password);
    else if (password[0] != '\0')
        add_scramble(login, password, out);
}

/* Adds the password and its NUL, masked with the nonce and encrypted for the server's RSA key. */
static bool add_encrypted_password(const struct mysql_login *login, const char *password,
                                   struct slice pem, struct text *out)
{
    unsigned char masked[MAX_RSA_KEY_SIZE];
    size_t length = strlen(password) + 1;
    if (length > sizeof masked)
        return false;
    for (size_t i = 0; i < length; i++)
        masked[i] = password[i] ^ login->nonce[i % MYSQL_NONCE_SIZE];

    unsigned char encrypted[MAX_RSA_KEY_SIZE];
    size_t size = sizeof encrypted;
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.length);
    /* Given no passphrase, OpenSSL would ask the terminal for one if the PEM says "ENCRYPTED". */
    EVP_PKEY *key = input ? PEM_read_bio_PUBKEY(input, NULL, NULL, "") : NULL;
    EVP_PKEY_CTX *context = key ? EVP_PKEY_CTX_new(key, NULL) : NULL;
    bool ok = context && EVP_PKEY_get_size(key) <= MAX_RSA_KEY_SIZE &&
              EVP_PKEY_encrypt_init(context) > 0 &&
              EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0 &&
              EVP_PKEY_encrypt(context, encrypted, &size, masked, length) > 0;
    if (ok)
        text_add(out, (struct slice){(const char *)encrypted, size});
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(input);
    ERR_clear_error();
    return ok;
}

bool mysql_auth_continue(struct mysql_login *login, const char *password, struct slice data,
                         struct text *out)
{
    if (login->awaits_key) {
        login->awaits_key = false;
        return add_encrypted_password(login, password, data, out);
    }
    if (login->plugin != MYSQL_CACHING_SHA2_PASSWORD)
        return false;
    if (!slice_is(data, PERFORM_FULL_AUTH))
        return slice_is(data, FAST_AUTH_SUCCESS);
    add_password_or_ask_for_key(login, password, CACHING_SHA2_KEY_REQUEST, out);
    return true;
}
