#include "cli/warm/fetch.h"

#include "cli/warm/gunzip.h"
#include "http/h1/body.h"
#include "http/h1/hop.h"
#include "http/h1/parse.h"
#include "http/list.h"

#define TOO_MANY_REQUESTS 429
#define MAX_TRIES 4
#define MAX_RETRY_SECONDS 60

/* Of a body that neither we nor the cache want. Past this, a new connection costs less. */
#define MAX_DRAINED ((size_t)1 << 20)

#define CUT_SHORT "the response was cut short; see the daemon's log"
#define MALFORMED "the response is malformed; see the daemon's log"

struct transfer {
    struct fetcher *fetcher;
    const struct fetch_params *params;
    struct fetched *result;
    struct http_parsed parsed; /* its slices last until the next read */
    bool has_begun;
    bool keeps_alive;
    bool keeps_body;
    bool is_gzipped;
    size_t max_read;
};

static struct slice unread(const struct fetcher *fetcher)
{
    return slice_from(text_slice(&fetcher->input), fetcher->used);
}

static void leave_unread(struct fetcher *fetcher, struct slice rest)
{
    fetcher->used = fetcher->input.length - rest.length;
}

/* `at_close` is what to return if the daemon has closed. */
static const char *read_more(struct transfer *transfer, const char *at_close)
{
    struct fetcher *fetcher = transfer->fetcher;
    struct slice rest = unread(fetcher);
    if (fetcher->used > 0)
        memmove(fetcher->input.data, rest.data, rest.length);
    text_truncate(&fetcher->input, rest.length);
    fetcher->used = 0;
    const char *problem = warm_conn_receive(&fetcher->conn, &fetcher->input);
    transfer->has_begun |= fetcher->input.length > 0;
    return problem || fetcher->input.length > rest.length ? problem : at_close;
}

static const char *read_section(struct transfer *transfer,
                                enum http_parse_status (*parse)(struct slice *,
                                                                struct http_parsed *))
{
    const char *problem = NULL;
    while (!problem) {
        struct slice rest = unread(transfer->fetcher);
        enum http_parse_status status = parse(&rest, &transfer->parsed);
        leave_unread(transfer->fetcher, rest);
        if (status != HTTP_INCOMPLETE)
            return status == HTTP_COMPLETE ? NULL : MALFORMED;
        problem = read_more(transfer, transfer->has_begun
                                          ? CUT_SHORT
                                          : "the listener closed without an answer; see that its "
                                            "access rules let this machine in");
    }
    return problem;
}

static bool lists(const struct http_head *head, const char *name, const char *wanted)
{
    struct http_list list = http_list_named(head, name);
    for (struct slice item; http_list_next(&list, &item);) {
        if (slice_is_any_case(item, wanted))
            return true;
    }
    return false;
}

static bool has_type(const struct http_head *head, const char *type)
{
    const struct http_field *field = http_head_find(head, slice_of("Content-Type"));
    struct slice value = field ? field->value : slice_of("");
    return slice_is_any_case(slice_trim(slice_split(&value, ';')), type);
}

static void record_head(const struct transfer *transfer, const struct http_head *head)
{
    struct fetched *result = transfer->result;
    result->status = head->status;
    result->cache_result = cache_result_of(head, transfer->fetcher->cache);
    result->has_length = head->framing == BODY_SIZED || head->framing == BODY_NONE;
    result->varies_by_encoding = lists(head, "Vary", "Accept-Encoding");
    uint64_t seconds = 1;
    slice_to_number(http_head_value(head, "Retry-After"), &seconds);
    result->retry_after = (nanos)MAX(1, MIN(seconds, MAX_RETRY_SECONDS)) * SECOND;
    struct slice location = http_head_value(head, "Location");
    if (head->status / 100 == 3 && location.length > 0 &&
        !url_resolve(transfer->params->url, location, &result->location))
        text_clear(&result->location);
}

static void prepare_body(struct transfer *transfer, struct http_head *head)
{
    const struct fetch_params *params = transfer->params;
    enum cache_result cache_result = transfer->result->cache_result;
    bool is_html = has_type(head, "text/html") || has_type(head, "application/xhtml+xml");
    transfer->keeps_body = head->status / 100 == 2 && (params->keep == KEEP_ANYTHING ||
                                                       (params->keep == KEEP_HTML && is_html));
    transfer->is_gzipped = lists(head, "Content-Encoding", "gzip");
    transfer->max_read = cache_result == RESULT_STORED || cache_result == RESULT_REFRESHED
                             ? SIZE_MAX
                         : has_type(head, "text/event-stream") ? 0
                         : transfer->keeps_body                ? params->max_body + 1
                                                               : MAX_DRAINED;
    struct http_hop hop;
    transfer->keeps_alive =
        http_strip_hop(head, &hop) && hop.keeps_alive && head->framing != BODY_UNTIL_CLOSE;
}

static void keep(struct transfer *transfer, struct slice data)
{
    struct fetched *result = transfer->result;
    size_t space = transfer->params->max_body - result->body.length;
    result->is_truncated |= data.length > space;
    text_add(&result->body, (struct slice){data.data, MIN(data.length, space)});
}

static const char *read_body(struct transfer *transfer, struct http_body body)
{
    static const char closed[] = CUT_SHORT;
    for (size_t count = 0; count < transfer->max_read;) {
        struct slice rest = unread(transfer->fetcher);
        struct slice data = {0};
        enum http_body_event event = http_body_next(&body, &rest, &data);
        leave_unread(transfer->fetcher, rest);
        count += data.length;
        if (event == BODY_DATA && transfer->keeps_body)
            keep(transfer, data);
        if (event == BODY_TRAILERS)
            return read_section(transfer, http_parse_response_trailers);
        if (event == BODY_END || event == BODY_MALFORMED)
            return event == BODY_END ? NULL : MALFORMED;
        const char *problem = event == BODY_NEEDS_MORE ? read_more(transfer, closed) : NULL;
        if (problem)
            return problem == closed && body.framing == BODY_UNTIL_CLOSE ? NULL : problem;
    }
    transfer->keeps_alive = false;
    return NULL;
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
    struct http_head *head = &transfer->parsed.head;
    const char *problem;
    do
        problem = read_section(transfer, http_parse_response);
    while (!problem && head->status < 200);
    if (problem)
        return problem;
    record_head(transfer, head);
    prepare_body(transfer, head);
    problem = read_body(transfer, http_body_start(head));
    if (!problem && transfer->is_gzipped && transfer->result->body.length > 0)
        problem = unpack(transfer->result, transfer->params->max_body);
    return transfer->result->body.failed ? "out of memory" : problem;
}

static const char *send_and_receive(struct transfer *transfer, const struct url *url)
{
    struct fetcher *fetcher = transfer->fetcher;
    struct text request = {0};
    text_printf(&request,
                "GET %.*s HTTP/1.1\r\nHost: %.*s\r\nAccept: */*\r\n"
                "User-Agent: evenkeel-warm/" EVENKEEL_VERSION "\r\n",
                SLICE_ARGS(url->target), SLICE_ARGS(url->authority));
    if (transfer->params->encoding)
        text_printf(&request, "Accept-Encoding: %s\r\n", transfer->params->encoding);
    text_add_string(&request, "\r\n");
    text_clear(&fetcher->input);
    fetcher->used = 0;
    const char *problem =
        request.failed ? "out of memory" : warm_conn_send(&fetcher->conn, text_slice(&request));
    text_free(&request);
    if (!problem)
        problem = read_response(transfer);
    if (problem || !transfer->keeps_alive)
        warm_conn_close(&fetcher->conn);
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
    warm_sleep_until(fetcher->next_request_at);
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
    warm_conn_close(&fetcher->conn);
    text_free(&fetcher->input);
    arena_free(&fetcher->listeners.arena);
}
