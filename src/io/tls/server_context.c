#include "io/tls/server_context.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include "base/macros.h"
#include "io/tls/acme_certificates.h"
#include "io/tls/acme_challenges.h"
#include "io/tls/client_hello.h"
#include "io/tls/tickets.h"

#define MAX_NAME_LENGTH 255

/* The body of the ALPN extension that offers only acme-tls/1. */
#define CHALLENGE_OFFER "\0\13\12" ACME_TLS_PROTOCOL

/* The lengths and the type that come before the name, in the extension for the server name. */
#define SERVER_NAME_OFFSET 5

/* The keys are global, so that a ticket is valid on every worker and after every reload. */
static struct ticket_keys ticket_keys = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int use_ticket_key(SSL *ssl UNUSED, unsigned char *name, unsigned char *iv,
                          EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, int is_encrypting)
{
    enum {
        FAILED = -1,
        NO_KEY,
        READY,
        READY_TO_RENEW
    };
    struct ticket_key key;
    if (is_encrypting ? !ticket_key_current(&ticket_keys, clock_now(), &key)
                      : !ticket_key_find(&ticket_keys, name, clock_now(), &key))
        return NO_KEY;
    if (is_encrypting)
        memcpy(name, key.name, sizeof key.name);
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key.mac_key, sizeof key.mac_key),
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    bool is_ready =
        (!is_encrypting || RAND_bytes(iv, EVP_MAX_IV_LENGTH) == 1) &&
        EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), NULL, key.cipher_key, iv, is_encrypting) &&
        EVP_MAC_CTX_set_params(mac, parameters);
    OPENSSL_cleanse(&key, sizeof key);
    return !is_ready ? FAILED : is_encrypting ? READY : READY_TO_RENEW;
}

static int fill_ticket(SSL *ssl, void *argument UNUSED)
{
    return client_trust_save_chain(ssl);
}

/* Resuming verifies nothing, so it needs a certificate and revocation lists that are still valid. A
 * new list changes the trust's id, which voids every earlier ticket. */
static SSL_TICKET_RETURN check_ticket(SSL *ssl UNUSED, SSL_SESSION *session,
                                      const unsigned char *name UNUSED, size_t name_length UNUSED,
                                      SSL_TICKET_STATUS status, void *argument)
{
    const struct server_context *context = argument;
    bool is_decrypted = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    bool has_old_crl = context->crls_expire_at != 0 && context->crls_expire_at <= time(NULL);
    return is_decrypted && !has_old_crl && !tls_session_cert_expired(session)
               ? SSL_TICKET_RETURN_USE_RENEW
               : SSL_TICKET_RETURN_IGNORE_RENEW;
}

static bool set_case(SSL *ssl, enum handshake_case which)
{
    static const enum handshake_case cases[] = {HANDSHAKE_ORDINARY, HANDSHAKE_CHALLENGE,
                                                HANDSHAKE_NOT_ISSUED};
    return SSL_set_app_data(ssl, &cases[which]);
}

enum handshake_case handshake_case_of(const SSL *ssl)
{
    const enum handshake_case *which = SSL_get_app_data(ssl);
    return which ? *which : HANDSHAKE_ORDINARY;
}

static struct slice hello_extension(SSL *ssl, unsigned type)
{
    const unsigned char *body;
    size_t length;
    return SSL_client_hello_get0_ext(ssl, type, &body, &length)
               ? (struct slice){(const char *)body, length}
               : slice_of("");
}

static bool find_challenge(SSL *ssl, struct credential *credential)
{
    struct slice name = hello_extension(ssl, TLSEXT_TYPE_server_name);
    if (name.length <= SERVER_NAME_OFFSET ||
        !slice_equal(hello_extension(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation),
                     (struct slice)SLICE(CHALLENGE_OFFER)))
        return false;
    struct server_name normal = server_name_of(slice_from(name, SERVER_NAME_OFFSET));
    return tls_challenge_find(slice_of(normal.string), credential);
}

/* An authority has no client certificate. Its session must therefore never be resumed, or it would
 * get round client_ca. */
static int answer_challenge(SSL *ssl, int *alert, void *argument UNUSED)
{
    struct credential credential;
    if (!tls_challenges_are_pending() || !find_challenge(ssl, &credential))
        return SSL_CLIENT_HELLO_SUCCESS;
    bool is_ready = set_case(ssl, HANDSHAKE_CHALLENGE) && tls_present(ssl, &credential) &&
                    SSL_set_num_tickets(ssl, 0);
    credential_finish(&credential);
    SSL_set_options(ssl, SSL_OP_NO_TICKET);
    SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
    if (!is_ready)
        *alert = SSL_AD_INTERNAL_ERROR;
    return is_ready ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_ERROR;
}

/* The context already holds the default certificates, which saves checking them in each
 * handshake. */
static bool present_files(SSL *ssl, const struct server_context *context,
                          const struct cert_set *certs)
{
    if (certs == context->certificates.default_certs)
        return true;
    SSL_certs_clear(ssl);
    ARRAY_EACH (each, *certs) {
        if (!SSL_use_cert_and_key(ssl, (*each)->leaf, (*each)->key, (*each)->chain, 1))
            return false;
    }
    return true;
}

/* `files` may be NULL. They serve the name while ACME has no valid certificate for it. */
static bool present_from_acme(SSL *ssl, const struct server_context *context, struct slice name,
                              const struct cert_set *files)
{
    struct credential issued = {0};
    bool is_issued = acme_certificate_find(context->options.acme_id, name, &issued);
    bool is_presented = false;
    if (files && (!is_issued || (files->is_valid && credential_valid_until(&issued) < time(NULL))))
        is_presented = present_files(ssl, context, files);
    else if (is_issued)
        is_presented = tls_present(ssl, &issued);
    else
        set_case(ssl, HANDSHAKE_NOT_ISSUED);
    credential_finish(&issued);
    return is_presented;
}

/* Changes the certificates but not the context, so the client-certificate policy still applies. */
static int choose_certificates(SSL *ssl, void *argument)
{
    const struct server_context *context = argument;
    if (handshake_case_of(ssl) == HANDSHAKE_CHALLENGE)
        return 1;
    const char *written = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    char buffer[MAX_NAME_LENGTH];
    struct slice name = written && strlen(written) <= sizeof buffer
                            ? name_to_lower_case(slice_of(written), buffer)
                            : slice_of("");
    const char *acme_id = context->options.acme_id;
    const struct cert_set *files = cert_table_find(&context->certificates, name);
    if (acme_id && acme_id_has_name(acme_id, name))
        return present_from_acme(ssl, context, name, files);
    if (!files)
        files = context->certificates.default_certs;
    if (files)
        return present_files(ssl, context, files);
    return acme_id && present_from_acme(ssl, context, slice_of(""), NULL);
}

/* OpenSSL stores the server name in a session only if a callback has accepted it. */
static int accept_name(SSL *ssl UNUSED, int *alert UNUSED, void *argument UNUSED)
{
    return SSL_TLSEXT_ERR_OK;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *argument)
{
    const struct server_context *context = argument;
    struct slice ours = handshake_case_of(ssl) == HANDSHAKE_CHALLENGE
                            ? slice_of("\12" ACME_TLS_PROTOCOL)
                            : context->options.protocols;
    bool is_agreed =
        ours.length > 0 && offered_length > 0 &&
        SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)ours.data,
                              ours.length, offered, offered_length) == OPENSSL_NPN_NEGOTIATED;
    return is_agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static void set_up_tickets(struct server_context *context)
{
    SSL_CTX *ssl = context->ssl;
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_id_context(ssl, (const unsigned char *)&context->trust_id,
                                   sizeof context->trust_id);
    SSL_CTX_set_timeout(ssl, TICKET_LIFETIME / SECOND);
    SSL_CTX_set_num_tickets(ssl, context->options.has_tickets ? 1 : 0);
    if (!context->options.has_tickets)
        SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET);
    SSL_CTX_set_tlsext_ticket_key_evp_cb(ssl, use_ticket_key);
    SSL_CTX_set_session_ticket_cb(ssl, fill_ticket, check_ticket, context);
}

static bool set_up(struct server_context *context, const struct client_trust *trust)
{
    struct arena *arena = &context->arena;
    struct tls_server_options *options = &context->options;
    SSL_CTX *ssl = context->ssl = tls_context_create(arena, TLS_server_method());
    if (!ssl || !cert_table_init(&context->certificates, arena))
        return false;
    SSL_CTX_set_options(ssl, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    set_up_tickets(context);
    SSL_CTX_set_client_hello_cb(ssl, answer_challenge, NULL);
    SSL_CTX_set_tlsext_servername_callback(ssl, accept_name);
    SSL_CTX_set_cert_cb(ssl, choose_certificates, context);
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, context);
    return (!options->needs_tls_1_3 || SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION)) &&
           (!options->ciphers || !tls_context_set_ciphers(ssl, options->ciphers)) &&
           client_trust_apply(trust, ssl);
}

struct server_context *server_context_create(const struct tls_server_options *options,
                                             const struct client_trust *trust)
{
    struct server_context *context = malloc(sizeof *context);
    if (!context)
        return NULL;
    *context = (struct server_context){.refs = 1,
                                       .options = *options,
                                       .trust_id = trust->id,
                                       .crls_expire_at = crls_dates(trust->crls).expires_at};
    if (set_up(context, trust))
        return context;
    server_context_release(context);
    return NULL;
}

const char *server_context_add(struct server_context *context, const struct credential *credential,
                               bool is_valid)
{
    SSL *trial = SSL_new(context->ssl);
    bool is_usable = trial && tls_present(trial, credential);
    SSL_free(trial);
    if (!is_usable)
        return openssl_reason();
    cert_table_add(&context->certificates, credential, is_valid);
    return NULL;
}

bool server_context_set_default(struct server_context *context, const struct credential *credential)
{
    if (!cert_table_set_default(&context->certificates, credential))
        return false;
    ARRAY_EACH (each, *context->certificates.default_certs) {
        if (!SSL_CTX_use_cert_and_key(context->ssl, (*each)->leaf, (*each)->key, (*each)->chain, 1))
            return false;
    }
    return true;
}

void server_context_release(struct server_context *context)
{
    if (!context || atomic_fetch_sub(&context->refs, 1) > 1)
        return;
    arena_free(&context->arena);
    free(context);
}
