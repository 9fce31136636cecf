#include "upstream/health/check_conn.h"

#include <errno.h>

#include "fastcgi/params.h"
#include "io/tls/tls.h"

#define MAX_RESPONSE_SIZE ((size_t)256 << 10)

/* HTTP/2's default for SETTINGS_MAX_FRAME_SIZE, which evenkeel never raises. */
#define MAX_FRAME_PAYLOAD 16384

bool check_context_init(struct check_context *context, struct loop *loop)
{
    conn_context_init(&context->conns, loop);
    return h2_context_init(&context->h2, &context->conns);
}

void check_context_finish(struct check_context *context)
{
    h2_context_finish(&context->h2);
    h1_context_free(&context->h1);
    conn_context_finish(&context->conns);
}

/* Every HTTP/2 event reaches the owner through on_h2_change, after frames have been sent. */
static void on_h2_ready(struct conn *conn)
{
    h2_wake(CONTAINER_OF(conn, struct h2_conn, conn));
}

static void on_stream_ready(void *h2)
{
    h2_wake(h2);
}

static void on_h2_change(struct h2_conn *h2)
{
    struct check_conn *check = CONTAINER_OF(h2, struct check_conn, h2);
    check->on_ready(check);
}

bool check_conn_open(struct check_conn *check, struct check_context *context, int fd,
                     const struct health_config *health, void (*on_ready)(void *check_conn))
{
    *check = (struct check_conn){
        .kind = check_kind_of(health), .on_ready = on_ready, .response.end = CHANNEL_BLOCKED};
    check->is_http2 = check->kind->needs_http2 || health->protocol == PROTOCOL_HTTP2;
    check->response.is_http2 = check->is_http2;
    if (check->is_http2) {
        bool has_session = h2_init(&check->h2, &context->h2, on_h2_change, NULL, 0);
        check->h2.is_output_paused = true;
        check->conn = &check->h2.conn;
        return conn_open(check->conn, &context->conns, fd, on_h2_ready) && has_session;
    }
    check->is_fastcgi = health->protocol == PROTOCOL_FASTCGI;
    if (check->is_fastcgi) {
        fastcgi_init(&check->fastcgi, &context->h1);
        channel_attach(&check->fastcgi.channel, on_ready, check);
        check->conn = &check->fastcgi.conn;
        return conn_open(check->conn, &context->conns, fd, fastcgi_on_ready);
    }
    h1_init(&check->h1, &context->h1, false);
    check->h1.keeps_alive = false;
    channel_attach(&check->h1.channel, on_ready, check);
    check->conn = &check->h1.conn;
    return conn_open(check->conn, &context->conns, fd, h1_on_ready);
}

static void free_buffers(struct check_conn *check)
{
    text_free(&check->input);
    text_free(&check->response.body);
    arena_free(&check->arena);
}

void check_conn_close(struct check_conn *check)
{
    if (check->stream)
        h2_stream_release(check->stream);
    if (check->is_http2)
        h2_close(&check->h2, false);
    else if (check->is_fastcgi)
        fastcgi_close(&check->fastcgi);
    else if (check->conn)
        h1_close(&check->h1, false);
    free_buffers(check);
    *check = (struct check_conn){0};
}

static bool send_bytes(struct check_conn *check)
{
    bool ok = !check->progress.to_send.failed;
    if (ok)
        conn_write(check->conn, text_slice(&check->progress.to_send));
    text_free(&check->progress.to_send);
    return ok;
}

static struct channel *channel_of(struct check_conn *check)
{
    if (check->is_fastcgi)
        return &check->fastcgi.channel;
    return check->is_http2 ? &check->stream->channel : &check->h1.channel;
}

/* For any check but one in HTTP/2. */
static const struct read_buffer *unparsed_input(const struct check_conn *check)
{
    return check->is_fastcgi ? &check->fastcgi.input : &check->h1.input;
}

/* Adds Host, User-Agent and the configured headers, which override those two. */
static void add_fields(struct http_head *head, const struct health_config *health,
                       const struct backend_config *backend, struct arena *arena)
{
    const char *host =
        address_is_unix(&backend->address.address) ? "localhost" : backend->address.text;
    if (health->tls.client && health->tls.client->server_name)
        host = health->tls.client->server_name;
    const struct http_field defaults[] = {
        {SLICE("Host"), slice_of(health->host ? health->host : host), .kind = FIELD_HOST},
        {SLICE("User-Agent"), SLICE("evenkeel/" EVENKEEL_VERSION), .kind = FIELD_OTHER},
    };
    http_head_add_with_defaults(head, health->headers.items, health->headers.count, defaults,
                                LENGTH_OF(defaults), arena);
}

/* The check runs the script that a client would, but with its own path as SCRIPT_NAME. That is what
 * php-fpm compares with its ping.path, before it looks for any script. */
static bool send_fastcgi(struct check_conn *check, const struct fastcgi_config *config,
                         const struct piece *piece)
{
    static const struct peers no_peers;
    struct slice target = piece->head->target;
    struct slice path = slice_split(&target, '?');
    struct fastcgi_request request = {
        .config = config,
        .head = piece->head,
        .request = &(struct request){.target = piece->head->target,
                                     .scheme = SLICE("http"),
                                     .arena = &check->arena},
        .peers = &no_peers,
        .script = fastcgi_find_script(config, path, &check->arena),
    };
    request.script_name = request.script.status == SCRIPT_NAMED ? request.script.name : path;
    if (request.script.status != SCRIPT_NAMED && request.script.status != SCRIPT_DEFAULT)
        request.script = (struct fastcgi_script){.name = path};

    piece->head->minor_version = 1;
    fastcgi_begin(&check->fastcgi, false);
    fastcgi_write_params(&check->fastcgi.writer, &request);
    if (check->arena.failed || check->fastcgi.writer.out.failed)
        return false;
    channel_write(&check->fastcgi.channel, piece);
    return true;
}

bool check_conn_send(struct check_conn *check, const struct health_config *health,
                     const struct backend_config *backend)
{
    if (check->kind->write_request) {
        check->kind->write_request(health, backend, &check->progress.to_send);
        return send_bytes(check);
    }
    if (check->is_http2) {
        if (!(check->stream = h2_stream_open(&check->h2)))
            return false;
        channel_attach(&check->stream->channel, on_stream_ready, &check->h2);
        check->h2.is_output_paused = false;
    }
    struct http_head head = {0};
    struct piece request = {.head = &head, .data = SLICE(""), .is_last = true};
    check->kind->make_request(health, &request, &check->arena);
    add_fields(&head, health, backend, &check->arena);
    if (check->arena.failed)
        return false;
    if (check->is_fastcgi)
        return send_fastcgi(check, health->fastcgi, &request);
    channel_write(channel_of(check), &request);
    return check->is_http2 ? check->stream->id != 0 : !check->h1.context->output.failed;
}

/* Returns the result of the last read, which is positive if the input has reached its bound. */
static ssize_t fill_input(struct check_conn *check)
{
    char *scratch = check->conn->context->scratch;
    ssize_t length = CONN_BLOCKED;
    while (check->input.length < MAX_RESPONSE_SIZE && !check->input.failed &&
           (length = conn_read(check->conn, scratch, CONN_SCRATCH_SIZE)) > 0)
        text_add(&check->input, (struct slice){scratch, length});
    return length;
}

static int read_bytes(struct check_conn *check, const struct health_config *health, bool is_final,
                      struct check_outcome *outcome)
{
    ssize_t length = fill_input(check);
    if (check->input.failed)
        return ENOMEM;
    if (check->input.length == 0 && tls_failure(check->conn->tls))
        return EPROTO;
    outcome->progress = &check->progress;
    bool is_decided = check->kind->evaluate(health, text_slice(&check->input),
                                            is_final || length >= CONN_EOF, outcome);
    if (!send_bytes(check))
        return ENOMEM;
    return is_decided ? 0 : length == CONN_BROKEN ? ECONNRESET : EINPROGRESS;
}

/* Whether an HTTP/1 body is whole although its channel has not said so. Some servers send nothing
 * after the last chunk's size, and many end a body by a close without TLS's closing alert. */
static bool has_whole_h1_body(const struct check_conn *check, enum channel_status status)
{
    if (check->is_http2 || check->is_fastcgi || !check->response.head)
        return false;
    struct http_body body = check->h1.body;
    struct slice nothing = SLICE("");
    return body.framing == BODY_UNTIL_CLOSE
               ? status == CHANNEL_TRUNCATED && check->conn->is_truncated
               : http_body_next(&body, &nothing, &nothing) == BODY_TRAILERS;
}

/* Adds the channel's pieces to the response. A read that fails on the body still gives the head. */
static void read_pieces(struct check_conn *check)
{
    struct check_response *response = &check->response;
    for (enum channel_status status = CHANNEL_PIECE;
         status == CHANNEL_PIECE && response->end == CHANNEL_BLOCKED;) {
        struct piece piece;
        status = channel_read(channel_of(check), &piece);
        check->consumed += check->is_http2 ? 0 : piece.wire_size;
        if (piece.head && piece.head->status >= 200)
            response->head = http_head_copy(piece.head, &check->arena);
        if (piece.trailers && status == CHANNEL_PIECE)
            response->trailers = http_head_copy(piece.trailers, &check->arena);
        text_add(&response->body, piece.data);
        response->fault = piece.fault;
        response->is_too_long = !check->is_http2 && check->consumed >= MAX_RESPONSE_SIZE;
        if (response->is_too_long)
            response->end = CHANNEL_TRUNCATED;
        else if ((status == CHANNEL_PIECE && piece.is_last) || has_whole_h1_body(check, status))
            response->end = CHANNEL_PIECE;
        else if (status != CHANNEL_PIECE)
            response->end = status;
    }
}

static int evaluate_response(const struct check_conn *check, const struct health_config *health,
                             struct check_outcome *outcome)
{
    bool lacks_memory = check->is_http2
                            ? check->stream->blocks.failed || check->stream->received.failed
                            : unparsed_input(check)->is_lost;
    if (lacks_memory || check->arena.failed || check->response.body.failed)
        return ENOMEM;
    return check->kind->evaluate_response(health, &check->response, outcome) ? 0 : EINPROGRESS;
}

static int read_http1(struct check_conn *check, const struct health_config *health,
                      struct check_outcome *outcome)
{
    struct check_response *response = &check->response;
    read_pieces(check);
    if (response->end == CHANNEL_CLOSED && tls_failure(check->conn->tls))
        return EPROTO;
    /* A reset is the reason for a failure only if what came before it decides nothing. */
    bool was_reset = check->conn->broken &&
                     (response->end == CHANNEL_CLOSED || response->end == CHANNEL_TRUNCATED);
    if (was_reset)
        response->end = CHANNEL_BLOCKED;
    int error = evaluate_response(check, health, outcome);
    return error == EINPROGRESS && was_reset ? ECONNRESET : error;
}

/* Returns the next whole frame, or an empty slice. If a frame is too large, returns only its
 * header, which is all that nghttp2 needs. */
static struct slice take_frame(struct check_conn *check)
{
    struct slice rest = slice_from(text_slice(&check->input), check->consumed);
    const uint8_t *head = (const uint8_t *)rest.data;
    size_t payload = rest.length >= FRAME_HEAD_SIZE ? head[0] << 16 | head[1] << 8 | head[2] : 0;
    size_t size = FRAME_HEAD_SIZE + (payload > MAX_FRAME_PAYLOAD ? 0 : payload);
    rest.length = rest.length >= size ? size : 0;
    check->consumed += rest.length;
    return rest;
}

/* A stream reports a fault ahead of the pieces that came before the fault. So the check sees the
 * response after each frame, or the verdict would depend on how the bytes were split. */
static int read_http2(struct check_conn *check, const struct health_config *health,
                      struct check_outcome *outcome)
{
    ssize_t length = fill_input(check);
    if (check->input.failed)
        return ENOMEM;
    if (check->input.length == 0 && tls_failure(check->conn->tls))
        return EPROTO;
    for (;;) {
        read_pieces(check);
        int error = evaluate_response(check, health, outcome);
        if (error != EINPROGRESS)
            return error;
        struct slice frame = take_frame(check);
        if (frame.length > 0) {
            h2_receive(&check->h2, frame);
            h2_wake(&check->h2);
        } else if (length == CONN_BLOCKED) {
            return EINPROGRESS;
        } else if (length == CONN_BROKEN && h2_max_streams(&check->h2) > 0) {
            return ECONNRESET; /* no earlier fault had ended the session */
        } else {
            h2_abort(&check->h2);
        }
    }
}

int check_conn_read(struct check_conn *check, const struct health_config *health, bool is_final,
                    struct check_outcome *outcome)
{
    if (check->kind->evaluate)
        return read_bytes(check, health, is_final, outcome);
    return (check->is_http2 ? read_http2 : read_http1)(check, health, outcome);
}

void check_conn_drain(struct check_conn *check)
{
    struct conn *conn = check->conn;
    /* An HTTP/2 backend does not close first, and one that has sent nothing is not waited for. */
    check->is_draining |= !check->is_http2 &&
                          check->input.length + check->consumed + unparsed_input(check)->length > 0;
    free_buffers(check);
    ssize_t length = check->is_draining ? conn_discard(conn) : CONN_EOF;
    if (length == CONN_EOF || length == CONN_BROKEN || length == CONN_SCRATCH_SIZE)
        check_conn_close(check);
    else if (conn->readable)
        conn_yield(conn);
}
