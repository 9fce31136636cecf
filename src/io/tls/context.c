#include "io/tls/context.h"

#include <openssl/err.h>

#include "base/hash.h"
#include "base/text.h"
#include "io/tls/tls.h"

#define CIPHERS_OF_1_2 "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"
#define CIPHERS_OF_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

/* Requires 112 bits of security: RSA keys of at least 2048 bits, and no SHA-1. */
#define SECURITY_LEVEL 2

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

SSL_CTX *tls_context_create(struct arena *arena, const SSL_METHOD *method)
{
    SSL_CTX *context = arena_adopt(arena, SSL_CTX_new(method), free_context);
    if (!context)
        return NULL;
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    arena->failed |= !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
                     tls_context_set_ciphers(context, CIPHERS_OF_1_2 ":" CIPHERS_OF_1_3) != NULL;
    return arena->failed ? NULL : context;
}

const char *tls_context_set_ciphers(SSL_CTX *context, const char *names)
{
    struct text older = {0};
    struct text newer = {0};
    for (struct slice rest = slice_of(names); rest.length > 0;) {
        struct slice name = slice_trim(slice_split(&rest, ':'));
        struct text *list = slice_starts_with(name, "TLS_") ? &newer : &older;
        text_printf(list, "%s%.*s", list->length > 0 ? ":" : "", SLICE_ARGS(name));
    }
    bool is_set = !older.failed && !newer.failed &&
                  (newer.length == 0 || SSL_CTX_set_ciphersuites(context, newer.data)) &&
                  (older.length == 0 || SSL_CTX_set_cipher_list(context, older.data));
    text_free(&older);
    text_free(&newer);
    return is_set ? NULL : openssl_reason();
}

/* OpenSSL silently ignores an unknown name if the list has a known one. Also, TLS 1.3 suites can
 * only be listed, not removed or moved. */
bool tls_cipher_has_effect(struct slice name)
{
    bool has_operator = name.length > 0 && strchr("!-+", name.data[0]);
    char bare[128];
    snprintf(bare, sizeof bare, "%.*s", SLICE_ARGS(slice_from(name, has_operator)));
    if (has_operator && slice_starts_with(slice_of(bare), "TLS_"))
        return false;
    SSL_CTX *scratch = SSL_CTX_new(TLS_method());
    bool has_effect = !scratch || bare[0] == '@' || !tls_context_set_ciphers(scratch, bare);
    SSL_CTX_free(scratch);
    return has_effect;
}

/* Allowing a partial chain lets an intermediate, or the peer's own certificate, be the trust
 * anchor. */
bool tls_context_trust(SSL_CTX *context, const struct credential *authorities)
{
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    bool ok = X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; ok && i < sk_X509_num(authorities->chain); i++)
        ok = X509_STORE_add_cert(store, sk_X509_value(authorities->chain, i));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    ERR_clear_error();
    return ok;
}

const char *tls_try_credential(const struct credential *credential, const char *ciphers)
{
    struct arena scratch = {0};
    SSL_CTX *context = tls_context_create(&scratch, TLS_method());
    bool is_usable =
        context && (!ciphers || !tls_context_set_ciphers(context, ciphers)) &&
        SSL_CTX_use_cert_and_key(context, credential->leaf, credential->key, credential->chain, 1);
    arena_free(&scratch);
    return is_usable ? NULL : openssl_reason();
}

bool tls_present(SSL *ssl, const struct credential *credential)
{
    SSL_certs_clear(ssl);
    return SSL_use_cert_and_key(ssl, credential->leaf, credential->key, credential->chain, 1);
}

static void finish_client(void *client)
{
    credential_finish(&((struct tls_client *)client)->renewed);
}

struct tls_client *tls_client_create(struct arena *arena)
{
    struct tls_client *client = arena_take(arena, sizeof *client);
    SSL_CTX *context = tls_context_create(arena, TLS_client_method());
    if (!client || !context)
        return NULL;
    SSL_CTX_set_session_cache_mode(context,
                                   SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, tls_save_session);
    *client = (struct tls_client){.context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    return arena_adopt(arena, client, finish_client);
}

bool tls_client_renew(const struct tls_client *shared, const struct credential *credential)
{
    struct tls_client *client = (struct tls_client *)shared;
    struct credential copy;
    if (!credential_copy(&copy, credential))
        return false;
    pthread_mutex_lock(&client->lock);
    struct credential old = client->renewed;
    client->renewed = copy;
    client->renewals++;
    pthread_mutex_unlock(&client->lock);
    credential_finish(&old);
    return true;
}

uint64_t tls_client_prepare(const struct tls_client *shared, SSL *ssl)
{
    struct tls_client *client = (struct tls_client *)shared;
    pthread_mutex_lock(&client->lock);
    bool is_ready = !client->renewed.leaf || tls_present(ssl, &client->renewed);
    uint64_t id = hash_pair(client->id, client->renewals) | 1;
    pthread_mutex_unlock(&client->lock);
    return is_ready ? id : 0;
}

const char *tls_client_set_certificate(struct tls_client *client,
                                       const struct credential *credential)
{
    return SSL_CTX_use_cert_and_key(client->context, credential->leaf, credential->key,
                                    credential->chain, 1)
               ? NULL
               : openssl_reason();
}

/* Loads only the bundle file, since a worker would have to search a folder during handshakes. */
bool tls_client_trust_system(struct tls_client *client, X509_STORE **store)
{
    if (!*store) {
        const char *chosen = secure_getenv(X509_get_default_cert_file_env());
        if (!X509_STORE_load_file(SSL_CTX_get_cert_store(client->context),
                                  chosen ? chosen : X509_get_default_cert_file())) {
            ERR_clear_error();
            return false;
        }
        *store = SSL_CTX_get_cert_store(client->context);
    }
    SSL_CTX_set1_cert_store(client->context, *store);
    SSL_CTX_set_verify(client->context, SSL_VERIFY_PEER, NULL);
    return true;
}
