/* FastCGI to a backend: each attempt has a connection to itself. */
#include "upstream/protocol_fastcgi.h"

#include "upstream/fastcgi_upstream.h"

static struct fastcgi_upstream *upstream_of(const struct attempt *attempt)
{
    return CONTAINER_OF(attempt->channel, struct fastcgi_upstream, fastcgi.channel);
}

enum end_reason fastcgi_prepare_request(struct fastcgi_request *request, const struct dial *dial,
                                        struct request_message *message)
{
    *request = (struct fastcgi_request){.config = &dial_pool(dial)->config->fastcgi,
                                        .head = &message->head,
                                        .request = &message->request,
                                        .peers = dial->client.kind->peers(dial->client.self)};
    struct slice target = message->head.target;
    request->script =
        fastcgi_find_script(request->config, slice_split(&target, '?'), message->request.arena);
    request->script_name = request->script.name;
    if (message->request.arena->failed)
        return REJECTED_RESOURCES;
    if (request->script.status == SCRIPT_NOT_FOUND)
        return REJECTED_NO_ROUTE;
    if (request->script.status == SCRIPT_AMBIGUOUS)
        return REJECTED_AMBIGUOUS_PATH;
    if (message->head.framing != BODY_SIZED && !message->body.is_complete)
        return REJECTED_LENGTH_REQUIRED;
    return NOT_ENDED;
}

static bool has_body(const struct http_head *head)
{
    return head->framing == BODY_SIZED ? head->content_length > 0 : head->framing != BODY_NONE;
}

/* php-fpm ends a process without notice after pm.max_requests, so a request that cannot be resent
 * needs a new connection. An idle one is then closed, to free a process for it. */
static struct fastcgi_upstream *get_connection(struct attempt *attempt, const struct dial *dial,
                                               enum reuse reuse)
{
    struct reuse_key key = dial_reuse_key(dial);
    struct fastcgi_upstream *idle = fastcgi_upstream_take(dial->context, &key);
    attempt->is_reused = idle && reuse == REUSE_ANY;
    if (attempt->is_reused)
        return idle;
    if (idle)
        fastcgi_upstream_close(idle);
    return fastcgi_upstream_create(dial->context, &key);
}

static enum end_reason begin_request(struct fastcgi_upstream *upstream, const struct dial *dial,
                                     const struct fastcgi_request *request)
{
    upstream->began_at = dial_now(dial);
    bool is_busy =
        accept_queue_count_request(&upstream->key.endpoint->accept_queue, upstream->began_at);
    fastcgi_begin(&upstream->fastcgi, is_busy && !has_body(request->head) &&
                                          dial_pool(dial)->config->max_idle > 0 &&
                                          upstream->key.proxy_version == PROXY_OFF);
    struct fastcgi_writer *writer = &upstream->fastcgi.writer;
    fastcgi_write_params(writer, request);
    return writer->is_too_large ? REJECTED_HEAD_TOO_LARGE
           : writer->out.failed ? REJECTED_RESOURCES
                                : NOT_ENDED;
}

static bool open_attempt(struct attempt *attempt, struct dial *dial,
                         struct idle_pool *idle_pool UNUSED, enum reuse reuse)
{
    struct fastcgi_request request;
    attempt->refusal = fastcgi_prepare_request(&request, dial, attempt->message);
    struct fastcgi_upstream *upstream =
        attempt->refusal == NOT_ENDED ? get_connection(attempt, dial, reuse) : NULL;
    if (!upstream)
        return false;

    attempt->refusal = begin_request(upstream, dial, &request);
    if (attempt->refusal != NOT_ENDED) {
        fastcgi_upstream_close(upstream);
        return false;
    }
    attempt->channel = &upstream->fastcgi.channel;
    if (attempt->is_reused)
        dial_set_connected(dial);
    else
        dial_connect(dial, &upstream->fastcgi.conn, fastcgi_on_ready);
    return true;
}

static void close_attempt(struct attempt *attempt, struct dial *dial UNUSED,
                          const struct keep_alive *keep)
{
    if (keep)
        fastcgi_upstream_keep_idle(upstream_of(attempt), keep->max_idle, keep->timeout);
    else
        fastcgi_upstream_close(upstream_of(attempt));
}

static const char *get_tls_failure(const struct attempt *attempt)
{
    return tls_failure(upstream_of(attempt)->fastcgi.conn.tls);
}

static void half_close(const struct attempt *attempt)
{
    conn_shutdown(&upstream_of(attempt)->fastcgi.conn);
}

const struct upstream_protocol upstream_fastcgi = {
    .can_refuse_requests = true,
    .works_after_response = true,
    .open = open_attempt,
    .close = close_attempt,
    .tls_failure = get_tls_failure,
    .half_close = half_close,
};
