#include "trace/post.h"

#include <errno.h>

#include "http/retry_after.h"
#include "io/connect.h"
#include "io/socket.h"

#define POST_TIMEOUT (5 * SECOND)
#define MAX_RESPONSE_SIZE 65536
#define MAX_RETRY_AFTER (30 * SECOND)

static void close_post(struct post *post)
{
    timer_stop(&post->timer);
    h1_close(&post->h1, false);
    record_release(post->collector->generation);
    post->collector = NULL;
}

/* `error` must be static. */
static void end(struct post *post, const char *error)
{
    post->error = error;
    close_post(post);
    post->on_end(post);
}

static void on_timeout(struct timer *timer)
{
    struct post *post = CONTAINER_OF(timer, struct post, timer);
    post->is_overdue = post->was_sent;
    end(post, post->was_sent ? "it did not answer in time" : "it could not be reached in time");
}

static bool send_request(struct post *post)
{
    const struct tracing_config *config = post->collector->config;
    const struct http_field defaults[] = {
        {SLICE("Host"), config->otlp.authority, .kind = FIELD_HOST},
        {SLICE("User-Agent"), SLICE("evenkeel/" EVENKEEL_VERSION), .kind = FIELD_OTHER},
        {SLICE("Content-Type"), SLICE("application/x-protobuf"), .kind = FIELD_OTHER},
    };
    struct http_head head = {.method = SLICE("POST"),
                             .target = config->otlp.target,
                             .framing = BODY_SIZED,
                             .content_length = post->body.length};
    struct arena arena = {0};
    post->was_sent = http_head_add_with_defaults(
        &head, config->headers.items, config->headers.count, defaults, LENGTH_OF(defaults), &arena);
    if (post->was_sent)
        channel_write(&post->h1.channel, &(struct piece){&head, post->body, .is_last = true});
    arena_free(&arena);
    return post->was_sent;
}

static void take_head(struct post *post, const struct http_head *head)
{
    post->status = head->status;
    post->retry_after = http_retry_after(head, time(NULL), MAX_RETRY_AFTER);
}

static void read_response(struct post *post)
{
    for (struct piece piece; post->bytes_read < MAX_RESPONSE_SIZE;) {
        enum channel_status status = channel_read(&post->h1.channel, &piece);
        if (status == CHANNEL_BLOCKED)
            return;
        if (status != CHANNEL_PIECE)
            break;
        if (piece_has_final_head(&piece))
            take_head(post, piece.head);
        text_add(&post->response, piece.data);
        post->bytes_read += piece.wire_size;
        if (piece.is_last)
            break;
    }
    const char *failure = tls_failure(post->h1.conn.tls);
    end(post, failure ? failure : "it gave no answer in HTTP/1; is this the port for gRPC?");
}

static void on_ready(void *self)
{
    struct post *post = self;
    int error = post->was_sent ? 0 : connect_advance(&post->h1.conn, PROXY_OFF, NULL);
    if (error == 0 && !post->was_sent && !send_request(post))
        error = ENOMEM;
    if (error == 0)
        read_response(post);
    else if (error != EINPROGRESS)
        end(post, error == EPROTO ? tls_failure(post->h1.conn.tls) : socket_error_text(error));
}

/* Returns an error number, or 0. */
static int connect_to(struct post *post, const struct address *address)
{
    const struct tracing_config *config = post->collector->config;
    const struct tls_client *client = config->tls.client;
    int fd = socket_connect(address, CONNECT_DEFAULT);
    if (fd < 0 || !conn_open(&post->h1.conn, &post->conns, fd, h1_on_ready))
        return errno;
    if (!client)
        return 0;
    struct tls_target target = {
        client, client->server_name ? client->server_name : config->otlp.address.text,
        .session_cache = &post->tls_sessions};
    tls_attach(&post->h1.conn, tls_connect(&target));
    return post->h1.conn.tls ? 0 : ENOMEM;
}

void post_start(struct post *post, const struct collector *collector, size_t address_index,
                struct slice body)
{
    post->status = 0;
    post->was_sent = post->is_overdue = false;
    post->retry_after = 0;
    post->bytes_read = 0;
    text_clear(&post->response);
    post->collector = collector;
    post->body = body;
    record_hold(collector->generation);
    timer_start(&post->timer, POST_TIMEOUT);
    h1_init(&post->h1, &post->h1_context, false);
    post->h1.keeps_alive = false;
    channel_attach(&post->h1.channel, on_ready, post);

    size_t count = collector->addresses.count;
    int error =
        count > 0 ? connect_to(post, &collector->addresses.items[address_index % count]) : 0;
    if (count == 0 || error != 0)
        end(post, count == 0 ? "its name has no address" : socket_error_text(error));
}

void post_init(struct post *post, struct loop *loop, void (*on_end)(struct post *post))
{
    post->on_end = on_end;
    timer_init(&post->timer, loop, on_timeout);
    conn_context_init(&post->conns, loop);
}

void post_finish(struct post *post)
{
    if (post_is_under_way(post))
        close_post(post);
    text_free(&post->response);
    h1_context_free(&post->h1_context);
    tls_session_cache_free(&post->tls_sessions);
    conn_context_finish(&post->conns);
}
