#include "crawler/fetch.h"

#include <errno.h>

#include "crawler/gunzip.h"
#include "http/list.h"
#include "io/socket.h"

#define TOO_MANY_REQUESTS 429
#define MAX_TRIES 4
#define MAX_RETRY_SECONDS 60

/* How much to read of a body that neither the crawl nor the cache needs. Past this size, opening a
 * new connection costs less. */
#define MAX_DRAINED ((size_t)1 << 20)

struct transfer {
    struct fetcher *fetcher;
    const struct fetch_params *params;
    struct fetched *result;
    bool has_begun;
    bool keeps_body;
    bool is_gzipped;
    size_t max_read;
};

static void record_head(const struct transfer *transfer, const struct http_head *head)
{
    struct fetched *result = transfer->result;
    result->status = head->status;
    result->cache_result = cache_result_of(head, transfer->fetcher->cache);
    result->has_length = head->framing == BODY_SIZED || head->framing == BODY_NONE;
    result->varies_by_encoding = http_list_has(head, "Vary", "Accept-Encoding");
    uint64_t seconds = 1;
    slice_to_number(http_head_value(head, "Retry-After"), &seconds);
    result->retry_after = (nanos)MAX(1, MIN(seconds, MAX_RETRY_SECONDS)) * SECOND;
    struct slice location = http_head_value(head, "Location");
    if (head->status / 100 == 3 && location.length > 0 &&
        !url_resolve(transfer->params->url, location, &result->location))
        text_clear(&result->location);
}

static void prepare_body(struct transfer *transfer, const struct http_head *head)
{
    const struct fetch_params *params = transfer->params;
    enum cache_result cache_result = transfer->result->cache_result;
    bool is_html =
        http_head_has_type(head, "text/html") || http_head_has_type(head, "application/xhtml+xml");
    transfer->keeps_body = head->status / 100 == 2 && (params->keep == KEEP_ANYTHING ||
                                                       (params->keep == KEEP_HTML && is_html));
    transfer->is_gzipped = http_list_has(head, "Content-Encoding", "gzip");
    transfer->max_read = cache_result == RESULT_STORED || cache_result == RESULT_REFRESHED
                             ? SIZE_MAX
                         : http_head_has_type(head, "text/event-stream") ? 0
                         : transfer->keeps_body                          ? params->max_body + 1
                                                                         : MAX_DRAINED;
}

static void keep(struct transfer *transfer, struct slice data)
{
    struct fetched *result = transfer->result;
    size_t space = transfer->params->max_body - result->body.length;
    result->is_truncated |= data.length > space;
    text_add(&result->body, (struct slice){data.data, MIN(data.length, space)});
}

static const char *describe_failure(const struct conn *conn, enum channel_status status,
                                    bool has_begun)
{
    if (status != CHANNEL_CLOSED && status != CHANNEL_TRUNCATED)
        return "the response is malformed; see the daemon's log";
    if (conn->broken)
        return tls_failure(conn->tls) ? tls_failure(conn->tls) : socket_error_text(ECONNRESET);
    return has_begun ? "the response was cut short; see the daemon's log"
                     : "the listener closed without an answer; see that its access rules let this "
                       "machine in";
}

/* Reads until the response ends, or until `max_read` bytes of its body have come. */
static const char *read_pieces(struct transfer *transfer)
{
    struct warm_conn *conn = &transfer->fetcher->conn;
    const char *problem = NULL;
    for (size_t count = 0; !problem; problem = warm_conn_wait(conn, conn->deadline)) {
        struct piece piece;
        enum channel_status status = channel_read(&conn->h1.channel, &piece);
        transfer->has_begun |= piece.wire_size > 0 || h1_has_partial_head(&conn->h1);
        if (piece.head && piece.head->status >= 200) {
            record_head(transfer, piece.head);
            prepare_body(transfer, piece.head);
        }
        if (status == CHANNEL_BLOCKED)
            continue;
        if (status != CHANNEL_PIECE)
            return describe_failure(&conn->h1.conn, status, transfer->has_begun);
        if (transfer->keeps_body)
            keep(transfer, piece.data);
        count += piece.data.length;
        if (piece.is_last || (transfer->result->status != 0 && count >= transfer->max_read))
            break;
        channel_yield(&conn->h1.channel); /* so a body that never pauses still meets the deadline */
    }
    return problem;
}

/* Some origins compress even when they are not asked to. */
static const char *unpack(struct fetched *result, size_t max)
{
    struct text packed = result->body;
    result->body = (struct text){0};
    enum gunzip_status status = gunzip(text_slice(&packed), max, &result->body);
    text_free(&packed);
    result->is_truncated |= status == GUNZIP_TOO_LARGE;
    return status == GUNZIP_DONE || result->is_truncated ? NULL
                                                         : "its gzip is damaged; check the origin";
}

static const char *read_response(struct transfer *transfer)
{
    const char *problem = read_pieces(transfer);
    if (!problem && transfer->is_gzipped && transfer->result->body.length > 0)
        problem = unpack(transfer->result, transfer->params->max_body);
    return transfer->result->body.failed ? "out of memory" : problem;
}

static const char *send_and_receive(struct transfer *transfer, const struct url *url)
{
    struct warm_conn *conn = &transfer->fetcher->conn;
    const char *encoding = transfer->params->encoding;
    struct http_field fields[] = {
        {SLICE("Host"), .value = url->authority},
        {SLICE("Accept"), .value = SLICE("*/*")},
        {SLICE("User-Agent"), .value = SLICE("evenkeel-warm/" EVENKEEL_VERSION)},
        {SLICE("Accept-Encoding"), .value = slice_of(encoding ? encoding : "")},
    };
    struct http_head head = {.method = SLICE("GET"),
                             .target = url->target,
                             .fields = {fields, LENGTH_OF(fields) - !encoding}};
    channel_write(&conn->h1.channel, &(struct piece){&head, SLICE(""), .is_last = true});
    const char *problem =
        conn->h1_context.output.failed ? "out of memory" : read_response(transfer);
    if (problem || !h1_next_exchange(&conn->h1))
        warm_conn_close(conn);
    return problem;
}

static void send_through(struct transfer *transfer, const struct warm_listener *listener,
                         const struct url *url)
{
    struct warm_conn *conn = &transfer->fetcher->conn;
    struct fetched *result = transfer->result;
    bool is_reused = warm_conn_is_open_to(conn, listener, url->host);
    const char *problem = is_reused ? NULL : warm_conn_open(conn, listener, url->host);
    if (problem) {
        result->is_unreachable = true;
        text_printf(&result->problem,
                    "cannot connect to the listener '%s' at %s: %s; see the daemon's log, or "
                    "choose another with --listener",
                    listener->name, address_format(&listener->address).string, problem);
        return;
    }
    problem = send_and_receive(transfer, url);
    /* The daemon may have closed the connection while it was idle. */
    if (problem && is_reused && !transfer->has_begun && clock_now() < conn->deadline &&
        !warm_is_interrupted())
        send_through(transfer, listener, url);
    else if (problem)
        text_add_string(&result->problem, problem);
    else if (result->cache_result == RESULT_STALE_ON_ERROR)
        text_add_string(&result->problem,
                        "the origin failed, so the copy is still stale; check it");
    else if (result->status >= 400)
        text_printf(&result->problem, "%u %s%s", result->status, http_status_reason(result->status),
                    result->status == TOO_MANY_REQUESTS ? "; lower --rate" : "");
}

static struct fetched fetch_once(struct fetcher *fetcher, const struct fetch_params *params)
{
    struct fetched result = {0};
    struct url url = url_parts(params->url);
    const struct warm_listener *listener = warm_listeners_choose(&fetcher->listeners, &url);
    if (!listener) {
        text_printf(&result.problem, "no listener that was chosen serves the cache over %s; use %s",
                    url.is_secure ? "https" : "http", url.is_secure ? "http://" : "https://");
        return result;
    }
    while (!warm_conn_wait(&fetcher->conn, fetcher->next_request_at))
        continue;
    nanos now = clock_now();
    fetcher->next_request_at = now + fetcher->interval;
    fetcher->conn.deadline = deadline_after(now, fetcher->timeout);
    if (warm_is_interrupted())
        text_add_string(&result.problem, "interrupted");
    else
        send_through(&(struct transfer){.fetcher = fetcher, .params = params, .result = &result},
                     listener, &url);
    return result;
}

struct fetched fetch(struct fetcher *fetcher, const struct fetch_params *params)
{
    struct fetched result = fetch_once(fetcher, params);
    for (int tries = 1; tries < MAX_TRIES && result.status == TOO_MANY_REQUESTS; tries++) {
        fetcher->next_request_at = MAX(fetcher->next_request_at, clock_now() + result.retry_after);
        fetched_free(&result);
        result = fetch_once(fetcher, params);
    }
    return result;
}

void fetched_free(struct fetched *fetched)
{
    text_free(&fetched->problem);
    text_free(&fetched->location);
    text_free(&fetched->body);
}

void fetcher_free(struct fetcher *fetcher)
{
    warm_conn_finish(&fetcher->conn);
    arena_free(&fetcher->listeners.arena);
}
