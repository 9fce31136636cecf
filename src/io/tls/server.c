/* A listener's TLS context, and its choice of certificate, protocol and ticket in each
 * handshake. */
#include <ctype.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "base/macros.h"
#include "io/tls/context.h"
#include "io/tls/tickets.h"

#define MAX_KEY_TYPES 4
#define MAX_NAME_LENGTH 255

/* The certificates for one name, one of each type of key. */
struct cert_set {
    bool is_valid; /* by their dates, when they were added */
    size_t count;
    const struct credential *items[MAX_KEY_TYPES];
};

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

static SSL_TICKET_RETURN check_ticket(SSL *ssl UNUSED, SSL_SESSION *session,
                                      const unsigned char *name UNUSED, size_t name_length UNUSED,
                                      SSL_TICKET_STATUS status, void *argument UNUSED)
{
    bool is_decrypted = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    return is_decrypted && !tls_session_cert_expired(session) ? SSL_TICKET_RETURN_USE_RENEW
                                                              : SSL_TICKET_RETURN_IGNORE_RENEW;
}

static struct slice to_lower_case(struct slice name, char *buffer)
{
    name.length -= name.length > 0 && name.data[name.length - 1] == '.';
    for (size_t i = 0; i < name.length; i++)
        buffer[i] = (char)tolower((unsigned char)name.data[i]);
    return (struct slice){buffer, name.length};
}

/* `name` must be in lower case. A wildcard matches exactly one label. */
static struct cert_set *find_certs(const struct tls_server *server, struct slice name)
{
    if (name.length == 0 || name.data[0] == '.')
        return NULL;
    struct cert_set *certs = table_get(&server->by_name, name);
    const char *dot = certs ? NULL : memchr(name.data, '.', name.length);
    return dot ? table_get(&server->by_name, slice_from(name, dot - name.data)) : certs;
}

bool tls_server_has_certificate(const struct tls_server *server, struct slice name)
{
    return find_certs(server, name) != NULL;
}

static const struct cert_set *certs_for(const struct tls_server *server, const char *name)
{
    char buffer[MAX_NAME_LENGTH];
    const struct cert_set *certs = name && strlen(name) <= sizeof buffer
                                       ? find_certs(server, to_lower_case(slice_of(name), buffer))
                                       : NULL;
    return certs ? certs : server->default_certs;
}

/* Changes the certificates but not the context, so the client-certificate policy still applies. The
 * context already holds the default certificates, which saves checking them in each handshake. */
static int choose_certificates(SSL *ssl, void *argument)
{
    const struct tls_server *server = argument;
    const struct cert_set *certs =
        certs_for(server, SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
    if (certs == server->default_certs)
        return 1;
    SSL_certs_clear(ssl);
    ARRAY_EACH (each, *certs) {
        if (!SSL_use_cert_and_key(ssl, (*each)->leaf, (*each)->key, (*each)->chain, 1))
            return 0;
    }
    return 1;
}

/* OpenSSL stores the server name in a session only if a callback has accepted it. */
static int accept_name(SSL *ssl UNUSED, int *alert UNUSED, void *argument UNUSED)
{
    return SSL_TLSEXT_ERR_OK;
}

static int choose_protocol(SSL *ssl UNUSED, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *argument)
{
    struct slice ours = ((const struct tls_server *)argument)->protocols;
    bool is_agreed =
        ours.length > 0 && offered_length > 0 &&
        SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)ours.data,
                              ours.length, offered, offered_length) == OPENSSL_NPN_NEGOTIATED;
    return is_agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static void free_names(void *table)
{
    table_free(table);
}

struct tls_server *tls_server_create(struct arena *arena, uint64_t policy)
{
    struct tls_server *server = arena_allocate(arena, 1, sizeof *server);
    SSL_CTX *context = tls_context_create(arena, TLS_server_method());
    if (!server || !context || !arena_adopt(arena, &server->by_name, free_names))
        return NULL;
    *server = (struct tls_server){context, arena, .protocols = SLICE("")};
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_id_context(context, (const unsigned char *)&policy, sizeof policy);
    SSL_CTX_set_timeout(context, TICKET_LIFETIME / SECOND);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_tlsext_ticket_key_evp_cb(context, use_ticket_key);
    SSL_CTX_set_session_ticket_cb(context, NULL, check_ticket, NULL);
    SSL_CTX_set_tlsext_servername_callback(context, accept_name);
    SSL_CTX_set_cert_cb(context, choose_certificates, server);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, server);
    return server;
}

struct name_visitor {
    struct tls_server *server;
    const struct credential *credential;
    bool is_valid;
};

/* The name's key in `by_name`. It is empty if memory ran out. */
static struct slice key_for(struct tls_server *server, struct slice written)
{
    written = slice_from(written, slice_starts_with(written, "*."));
    char *buffer = arena_take(server->arena, written.length);
    return buffer ? to_lower_case(written, buffer) : slice_of("");
}

static struct cert_set *covering_certs(const struct tls_server *server, struct slice key)
{
    struct cert_set *certs = table_get(&server->by_name, key);
    return certs ? certs : find_certs(server, key);
}

static void add_name(struct slice written, void *context)
{
    const struct name_visitor *visitor = context;
    struct tls_server *server = visitor->server;
    struct slice name = key_for(server, written);
    struct cert_set *certs = covering_certs(server, name);
    if (certs && certs->is_valid && !visitor->is_valid)
        return;
    certs = table_get(&server->by_name, name);
    if (!certs && (certs = arena_allocate(server->arena, 1, sizeof *certs)))
        server->arena->failed |= !table_put(&server->by_name, name, certs);
    if (!certs || certs->count == MAX_KEY_TYPES)
        return;
    ARRAY_EACH (each, *certs) {
        if (EVP_PKEY_get_base_id((*each)->key) == EVP_PKEY_get_base_id(visitor->credential->key))
            return;
    }
    certs->items[certs->count++] = visitor->credential;
    certs->is_valid = visitor->is_valid;
}

const char *tls_server_add(struct tls_server *server, const struct credential *credential,
                           bool is_valid)
{
    SSL *trial = SSL_new(server->context);
    bool is_usable = trial && SSL_use_cert_and_key(trial, credential->leaf, credential->key,
                                                   credential->chain, 1);
    SSL_free(trial);
    if (!is_usable)
        return openssl_reason();
    credential_each_name(credential, add_name,
                         &(struct name_visitor){server, credential, is_valid});
    return NULL;
}

static void offer_as_default(struct slice written, void *context)
{
    struct tls_server *server = context;
    if (!server->default_certs)
        server->default_certs = covering_certs(server, key_for(server, written));
}

bool tls_server_set_default(struct tls_server *server, const struct credential *credential)
{
    credential_each_name(credential, offer_as_default, server);
    if (!server->default_certs) { /* the certificate has no name */
        add_name(slice_of(""), &(struct name_visitor){server, credential, true});
        offer_as_default(slice_of(""), server);
    }
    if (!server->default_certs)
        return false;
    ARRAY_EACH (each, *server->default_certs) {
        if (!SSL_CTX_use_cert_and_key(server->context, (*each)->leaf, (*each)->key, (*each)->chain,
                                      1))
            return false;
    }
    return true;
}

struct certificate_search {
    struct tls_server *server;
    const struct credential *credential;
    bool is_found;
};

static void search_name(struct slice written, void *context)
{
    struct certificate_search *search = context;
    const struct cert_set *certs =
        table_get(&search->server->by_name, key_for(search->server, written));
    for (size_t i = 0; certs && i < certs->count; i++)
        search->is_found |= certs->items[i] == search->credential;
}

bool tls_server_presents(struct tls_server *server, const struct credential *credential)
{
    struct certificate_search search = {server, credential, false};
    search_name(slice_of(""), &search); /* a default certificate that has no name */
    credential_each_name(credential, search_name, &search);
    return search.is_found;
}

bool tls_server_verify_clients(struct tls_server *server, const struct credential *authorities,
                               bool is_required)
{
    bool ok = tls_context_trust(server->context, authorities);
    for (int i = 0; ok && i < sk_X509_num(authorities->chain); i++)
        ok = SSL_CTX_add_client_CA(server->context, sk_X509_value(authorities->chain, i));
    SSL_CTX_set_verify(server->context,
                       SSL_VERIFY_PEER | (is_required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0), NULL);
    ERR_clear_error();
    return ok;
}
