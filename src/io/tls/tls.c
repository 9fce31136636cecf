#include "io/tls/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "base/address.h"
#include "base/hash.h"
#include "http/escape.h"
#include "io/tls/server_context.h"

/* These limits stop a peer that sends endless records which hold no data, or each need a reply. */
#define READS_PER_CALL 16
#define MAX_UNREAD_REPLIES 16

struct tls {
    SSL *ssl;
    struct conn *conn;
    const char *failure;
    char *subject;
    char *certificate;
    struct tls_session_cache *session_cache;
    uint64_t session_cache_id;
    struct server_context *server; /* held until the handshake ends */
    uint64_t trust_id;             /* of the rules that the client was last judged by */
    struct list pacer_link;
    short first_byte;
    unsigned short pacer_queue;
    unsigned char flights_sent;
    signed char socket_status; /* the result of the latest socket read that returned no bytes */
    unsigned char reads_left;
    unsigned char unread_replies;
    bool has_begun;
    bool has_turn; /* the pacer has let the next step run */
    bool is_established;
    bool is_distrusted;
};

/* OpenSSL is never told that the socket has ended, since it would then refuse to write as well. */
static int read_from_socket(BIO *bio, char *buffer, int size)
{
    struct tls *tls = BIO_get_data(bio);
    ssize_t length = CONN_BLOCKED;
    if (tls->reads_left == 0) {
        conn_yield(tls->conn);
    } else {
        tls->reads_left--;
        length = conn_read_raw(tls->conn, buffer, size);
    }
    if (length <= 0) {
        tls->socket_status = (signed char)length;
        BIO_set_retry_read(bio);
        return -1;
    }
    if (tls->first_byte < 0)
        tls->first_byte = (unsigned char)buffer[0];
    return (int)length;
}

static int buffer_output(BIO *bio, const char *bytes, int size)
{
    const struct tls *tls = BIO_get_data(bio);
    text_add(&tls->conn->context->tls_output, (struct slice){bytes, size});
    return size;
}

static long control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void create_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
    if (!bio_method)
        return;
    BIO_meth_set_read(bio_method, read_from_socket);
    BIO_meth_set_write(bio_method, buffer_output);
    BIO_meth_set_ctrl(bio_method, control);
}

static struct tls *create(SSL_CTX *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_bio_method);
    struct tls *tls = malloc(sizeof *tls);
    SSL *ssl = SSL_new(context);
    BIO *bio = bio_method ? BIO_new(bio_method) : NULL;
    if (!tls || !ssl || !bio) {
        free(tls);
        SSL_free(ssl);
        BIO_free(bio);
        ERR_clear_error();
        return NULL;
    }
    *tls = (struct tls){.ssl = ssl, .first_byte = -1, .pacer_queue = PACER_OUTBOUND};
    list_init(&tls->pacer_link);
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return tls;
}

struct tls *tls_accept(const struct tls_server *server, uint64_t client_hash)
{
    struct server_context *context = tls_server_hold(server);
    struct tls *tls = context ? create(context->ssl) : NULL;
    if (!tls) {
        server_context_release(context);
        return NULL;
    }
    tls->server = context;
    tls->trust_id = context->trust_id;
    tls->pacer_queue = client_hash % PACER_CLIENT_QUEUES;
    SSL_set_accept_state(tls->ssl);
    return tls;
}

static bool expect_name(SSL *ssl, const char *name)
{
    struct ip ip;
    if (ip_parse(slice_of(name), &ip))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

static bool can_resume(const struct tls *tls)
{
    return tls->session_cache->session && tls->session_cache->id == tls->session_cache_id &&
           (SSL_get_verify_mode(tls->ssl) == SSL_VERIFY_NONE ||
            !tls_session_cert_expired(tls->session_cache->session));
}

struct tls *tls_connect(const struct tls_target *target)
{
    struct tls *tls = create(target->client->context);
    if (!tls)
        return NULL;
    tls->session_cache = target->session_cache;
    uint64_t client_id = tls_client_prepare(target->client, tls->ssl);
    tls->session_cache_id = hash_seeded(slice_of(target->name), client_id);
    SSL_set_connect_state(tls->ssl);
    if (client_id != 0 && expect_name(tls->ssl, target->name) &&
        (!target->wants_http2 || SSL_set_alpn_protos(tls->ssl, (const void *)"\2h2", 3) == 0) &&
        (!can_resume(tls) || SSL_set_session(tls->ssl, tls->session_cache->session)))
        return tls;
    ERR_clear_error();
    tls_free(tls);
    return NULL;
}

int tls_save_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls *tls = BIO_get_data(SSL_get_rbio(ssl));
    tls_session_cache_free(tls->session_cache);
    *tls->session_cache = (struct tls_session_cache){session, tls->session_cache_id};
    return 1;
}

void tls_session_cache_free(struct tls_session_cache *session_cache)
{
    SSL_SESSION_free(session_cache->session);
    *session_cache = (struct tls_session_cache){0};
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN); /* or OpenSSL would invalidate the session */
    SSL_free(tls->ssl);
    server_context_release(tls->server);
    free(tls->subject);
    free(tls->certificate);
    free(tls);
}

void tls_attach(struct conn *conn, struct tls *tls)
{
    conn->tls = tls;
    if (!tls)
        return;
    tls->conn = conn;
    conn->readable |= SSL_has_pending(tls->ssl);
}

struct tls *tls_detach(struct conn *conn)
{
    struct tls *tls = conn->tls;
    conn->tls = NULL;
    if (tls)
        list_remove(&tls->pacer_link);
    return tls;
}

static void flush_output(struct conn *conn)
{
    struct text *output = &conn->context->tls_output;
    if (output->failed)
        conn_fail(conn);
    else if (output->length > 0)
        conn_write_raw(conn, text_slice(output));
    text_clear(output);
}

static void set_failure(struct tls *tls)
{
    long verify_result = SSL_get_verify_result(tls->ssl);
    bool is_unverified = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    tls->failure = openssl_reason();
    if (handshake_case_of(tls->ssl) == HANDSHAKE_NOT_ISSUED)
        tls->failure = "ACME has not obtained its certificate yet";
    if (!is_unverified)
        return;
    if (verify_result == X509_V_ERR_HOSTNAME_MISMATCH ||
        verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        tls->failure =
            "the certificate is for another name; set tls.server_name to one that it has";
    else
        tls->failure = X509_verify_cert_error_string(verify_result);
}

static bool save_subject(struct tls *tls)
{
    const X509 *peer = SSL_is_server(tls->ssl) ? SSL_get0_peer_certificate(tls->ssl) : NULL;
    if (!peer)
        return true;
    BIO *out = BIO_new(BIO_s_mem());
    char *bytes;
    if (out && X509_NAME_print_ex(out, X509_get_subject_name(peer), 0, XN_FLAG_RFC2253) >= 0) {
        long length = BIO_get_mem_data(out, &bytes);
        tls->subject = strndup(length > 0 ? bytes : "", length);
    }
    BIO_free(out);
    return tls->subject != NULL;
}

static void run_handshake_step(struct conn *conn)
{
    struct tls *tls = conn->tls;
    tls->reads_left = READS_PER_CALL;
    ERR_clear_error();
    int result = SSL_do_handshake(tls->ssl);
    if (result == 1 && save_subject(tls))
        tls->is_established = true;
    else if (result == 1 || SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ)
        set_failure(tls);
    else if (tls->socket_status != CONN_BLOCKED)
        tls->failure = "the peer closed during the handshake";
    if (tls->first_byte > SSL3_RT_APPLICATION_DATA) { /* a peer without TLS cannot read an alert */
        text_clear(&conn->context->tls_output);
        tls->failure = "the peer does not speak TLS";
    }
    ERR_clear_error(); /* or another connection's read would see these errors */
    if (tls->is_established) {
        server_context_release(tls->server);
        tls->server = NULL;
    }
    tls->flights_sent += conn->context->tls_output.length > 0;
    flush_output(conn);
    conn->readable |= tls->is_established && SSL_has_pending(tls->ssl);
}

/* A client that closed while its ClientHello was queued cannot finish the handshake, so no
 * signature is made for it. */
static bool fail_if_client_left(struct conn *conn)
{
    struct tls *tls = conn->tls;
    unsigned char byte;
    if (!SSL_is_server(tls->ssl) || tls->first_byte >= 0 || !(conn->peer_ended || conn->broken) ||
        recv(conn->fd, &byte, 1, MSG_PEEK) != 1 || byte != SSL3_RT_HANDSHAKE)
        return false;
    tls->first_byte = byte;
    tls->failure = "the peer closed during the handshake";
    return true;
}

static void pace_handshake_step(struct conn *conn)
{
    struct tls *tls = conn->tls;
    struct pacer *pacer = &conn->context->handshakes;
    bool had_turn = tls->has_turn;
    tls->has_turn = false;
    if (!had_turn && !pacer_has_room(pacer)) {
        pacer_add(pacer, &tls->pacer_link, tls->pacer_queue, tls->flights_sent > 0);
    } else if (!had_turn || !fail_if_client_left(conn)) {
        nanos started_at = clock_now();
        run_handshake_step(conn);
        pacer->spent += clock_now() - started_at;
    }
}

enum tls_progress tls_handshake(struct conn *conn)
{
    struct tls *tls = conn->tls;
    bool has_work = conn->readable || (!SSL_is_server(tls->ssl) && tls->flights_sent == 0);
    tls->has_begun = true;
    if (has_work && !tls->is_established && !tls->failure && !tls_is_queued(tls))
        pace_handshake_step(conn);
    return tls->failure ? TLS_FAILED : tls->is_established ? TLS_DONE : TLS_PENDING;
}

bool tls_resume_handshakes(struct conn_context *conns)
{
    struct pacer *pacer = &conns->handshakes;
    if (!pacer_has_waiting(pacer)) {
        pacer_skip_slice(pacer);
        return false;
    }
    pacer_begin_slice(pacer, clock_now());
    for (struct list *step; (step = pacer_next(pacer));) {
        struct tls *tls = CONTAINER_OF(step, struct tls, pacer_link);
        tls->has_turn = true;
        tls->conn->on_ready(tls->conn);
    }
    loop_refresh_time(conns->loop);
    pacer_end_slice(pacer, loop_now(conns->loop));
    return pacer_has_waiting(pacer);
}

bool tls_is_queued(const struct tls *tls)
{
    return list_is_linked(&tls->pacer_link);
}

unsigned tls_flights_sent(const struct tls *tls)
{
    return tls->flights_sent;
}

/* Clients often answer close_notify with a bare close, which does not count as truncation. */
static ssize_t handle_read_error(struct tls *tls)
{
    struct conn *conn = tls->conn;
    int error = tls->failure ? SSL_ERROR_SSL : SSL_get_error(tls->ssl, 0);
    if (error == SSL_ERROR_ZERO_RETURN) {
        conn->peer_ended = conn->readable = true;
        return CONN_EOF;
    }
    if (error == SSL_ERROR_WANT_READ) {
        conn->is_truncated =
            tls->socket_status == CONN_EOF && !(conn->is_shutting_down && SSL_is_server(tls->ssl));
        return tls->socket_status;
    }
    if (!tls->failure)
        set_failure(tls);
    flush_output(conn);
    conn_fail(conn);
    return CONN_BROKEN;
}

static void flush_replies(struct tls *tls)
{
    if (tls->conn->context->tls_output.length == 0)
        return;
    tls->unread_replies = conn_is_congested(tls->conn) ? tls->unread_replies + 1 : 0;
    flush_output(tls->conn);
    if (tls->unread_replies < MAX_UNREAD_REPLIES)
        return;
    tls->failure = "the peer asks for answers that it does not read";
    conn_fail(tls->conn);
}

/* OpenSSL returns one record at a time, and may hold more that it has already read from the
 * socket. */
ssize_t tls_read(struct conn *conn, char *buffer, size_t size, bool is_peek)
{
    struct tls *tls = conn->tls;
    tls->reads_left = READS_PER_CALL;
    size_t total = 0;
    ssize_t status = CONN_BLOCKED;
    for (bool has_more = conn->readable; has_more;) {
        int length = tls->failure ? 0
                                  : (is_peek ? SSL_peek : SSL_read)(tls->ssl, buffer + total,
                                                                    (int)(size - total));
        if (length <= 0) {
            status = handle_read_error(tls);
            break;
        }
        total += length;
        has_more = is_peek || conn->readable || SSL_has_pending(tls->ssl);
        if (total == size || is_peek) {
            conn->readable = has_more;
            break;
        }
    }
    flush_replies(tls);
    return total > 0 ? (ssize_t)total : status;
}

void tls_write(struct conn *conn, const struct slice *parts, size_t count, bool is_last)
{
    struct tls *tls = conn->tls;
    bool ok = tls->is_established && !tls->failure;
    for (size_t i = 0; ok && i < count; i++)
        ok = parts[i].length == 0 || SSL_write(tls->ssl, parts[i].data, (int)parts[i].length) > 0;
    if (ok && is_last)
        ok = SSL_shutdown(tls->ssl) >= 0;
    flush_output(conn);
    if (!ok) {
        ERR_clear_error();
        conn_fail(conn);
    }
}

bool tls_has_begun(const struct tls *tls)
{
    return tls->has_begun;
}

const char *tls_failure(const struct tls *tls)
{
    return tls ? tls->failure : NULL;
}

int tls_first_byte(const struct tls *tls)
{
    return tls->first_byte;
}

bool tls_is_resumed(const struct tls *tls)
{
    return SSL_session_reused(tls->ssl);
}

bool tls_is_challenge(const struct tls *tls)
{
    return handshake_case_of(tls->ssl) == HANDSHAKE_CHALLENGE;
}

bool tls_lacks_certificate(const struct tls *tls)
{
    return handshake_case_of(tls->ssl) == HANDSHAKE_NOT_ISSUED;
}

bool tls_client_is_still_trusted(struct tls *tls, const struct tls_server *server)
{
    if (!tls || !tls->subject)
        return true;
    struct server_context *context =
        tls->trust_id == server->trust_id ? NULL : tls_server_hold(server);
    if (context) {
        tls->is_distrusted = !client_trust_verify_again(context->ssl, tls->ssl);
        tls->trust_id = context->trust_id;
        server_context_release(context);
    }
    return !tls->is_distrusted;
}

struct slice tls_protocol(const struct tls *tls)
{
    const unsigned char *name = NULL;
    unsigned length = 0;
    if (tls)
        SSL_get0_alpn_selected(tls->ssl, &name, &length);
    return (struct slice){name ? (const char *)name : "", length};
}

struct slice tls_server_name(const struct tls *tls)
{
    const char *name = tls ? SSL_get_servername(tls->ssl, TLSEXT_NAMETYPE_host_name) : NULL;
    return slice_of(name ? name : "");
}

struct slice tls_client_subject(const struct tls *tls)
{
    return slice_of(tls && tls->subject ? tls->subject : "");
}

struct slice tls_version(const struct tls *tls)
{
    return slice_of(tls ? SSL_get_version(tls->ssl) : "");
}

struct slice tls_cipher(const struct tls *tls)
{
    const SSL_CIPHER *cipher = tls ? SSL_get_current_cipher(tls->ssl) : NULL;
    return slice_of(cipher ? SSL_CIPHER_get_name(cipher) : "");
}

static char *encode_certificate(const X509 *certificate)
{
    BIO *out = BIO_new(BIO_s_mem());
    struct arena scratch = {0};
    char *encoded = NULL;
    if (out && PEM_write_bio_X509(out, certificate) == 1) {
        char *bytes;
        long length = BIO_get_mem_data(out, &bytes);
        struct slice escaped = escape_url((struct slice){bytes, length}, "", &scratch);
        encoded = scratch.failed ? NULL : strndup(escaped.data, escaped.length);
    }
    arena_free(&scratch);
    BIO_free(out);
    return encoded;
}

bool tls_client_certificate(struct tls *tls, struct slice *certificate)
{
    const X509 *peer = tls ? SSL_get0_peer_certificate(tls->ssl) : NULL;
    if (peer && !tls->certificate)
        tls->certificate = encode_certificate(peer);
    *certificate = slice_of(peer && tls->certificate ? tls->certificate : "");
    return !peer || tls->certificate;
}
