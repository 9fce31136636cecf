#include "crawler/fetch.h"

#include "crawler/interrupt.h"
#include "http/list.h"
#include "http/retry_after.h"
#include "io/socket.h"

#define TOO_MANY_REQUESTS 429
#define MAX_TRIES 4
#define MAX_RETRY_AFTER MINUTE

/* How much to read of a body that neither the crawl nor the cache needs. Past this size, opening a
 * new connection costs less. */
#define MAX_DRAINED ((size_t)1 << 20)

#define SET(curl, option, value) (curl_easy_setopt(curl, CURLOPT_##option, value) == CURLE_OK)

struct transfer {
    struct fetcher *fetcher;
    const struct fetch_params *params;
    bool decodes; /* libcurl is to undo any Content-Encoding */

    struct fetched result;
    struct arena arena; /* holds the headers of the request and the response */
    bool keeps_body;
    size_t bytes_read;
    size_t max_read;
    bool has_read_enough;
    bool needs_raw_body; /* the request must be sent again without `decodes` */
};

static void record_head(struct transfer *transfer, const struct http_head *head)
{
    struct fetched *result = &transfer->result;
    const char *cache = transfer->fetcher->cache;
    result->status = head->status;
    result->cache_result = cache ? cache_result_of(head, cache) : RESULT_NONE;
    result->has_length =
        !http_status_has_body(head->status) || http_head_value(head, "Content-Length").length > 0;
    result->varies_by_encoding = http_list_has(head, "Vary", "Accept-Encoding");
    nanos asked = http_retry_after(head, time(NULL), MAX_RETRY_AFTER);
    result->retry_after = MAX(SECOND, asked);
    struct slice location = http_head_value(head, "Location");
    if (head->status / 100 == 3 && location.length > 0 &&
        !url_resolve(transfer->params->url, location, &result->location))
        text_clear(&result->location);
    text_add(&result->content_type, http_head_value(head, "Content-Type"));
    result->is_xhtml = http_head_has_type(head, "application/xhtml+xml");
    bool is_html = result->is_xhtml || http_head_has_type(head, "text/html");
    result->kind = is_html                                  ? KIND_HTML
                   : http_head_has_type(head, "text/plain") ? KIND_PLAIN_TEXT
                                                            : KIND_OTHER;
}

struct coding_counts {
    size_t known;
    size_t others;
};

static struct coding_counts count_codings(const struct http_head *head)
{
    static const char *const known[] = {"gzip", "x-gzip", "deflate", "br", "zstd"};
    struct coding_counts codings = {0};
    struct http_list list = http_list_named(head, "Content-Encoding");
    for (struct slice name; http_list_next(&list, &name);) {
        bool is_known = false;
        for (size_t i = 0; i < LENGTH_OF(known); i++)
            is_known |= slice_is_any_case(name, known[i]);
        codings.known += is_known;
        codings.others += !is_known && !slice_is_any_case(name, "identity");
    }
    return codings;
}

/* Browsers ignore a coding that they do not know, but libcurl refuses it. Several codings are never
 * undone, since the work of the inner ones has no bound. */
static void prepare_body(struct transfer *transfer, const struct http_head *head)
{
    const struct fetch_params *params = transfer->params;
    struct fetched *result = &transfer->result;
    struct coding_counts codings = count_codings(head);
    transfer->keeps_body = head->status / 100 == 2 && (params->keep & result->kind);
    transfer->needs_raw_body = transfer->decodes && (codings.known > 1 || codings.others > 0);
    if (transfer->keeps_body && !transfer->decodes && codings.known > 0)
        text_add_string(&result->problem,
                        "it has more than one Content-Encoding; check the origin");

    bool is_stored =
        result->cache_result == RESULT_STORED || result->cache_result == RESULT_REFRESHED;
    bool may_expand = transfer->decodes && codings.known > 0;
    if (is_stored && !may_expand)
        transfer->max_read = SIZE_MAX;
    else if (is_stored || transfer->keeps_body)
        transfer->max_read = params->max_body;
    else
        transfer->max_read = MAX_DRAINED;
    transfer->has_read_enough = !is_stored && http_head_has_type(head, "text/event-stream");
}

/* libcurl gives the head line by line. The empty line that ends the final head starts the work. */
static size_t on_header(char *line, UNUSED size_t one, size_t length, void *context)
{
    struct transfer *transfer = context;
    CURL *curl = transfer->fetcher->curl;
    long status = 0;
    if (slice_trim((struct slice){line, length}).length > 0 || transfer->result.status != 0 ||
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status) != CURLE_OK || status < 200)
        return length;
    struct http_head head = {.status = status};
    for (struct curl_header *field = NULL;
         (field = curl_easy_nextheader(curl, CURLH_HEADER, -1, field));) {
        const char *name = arena_copy(&transfer->arena, slice_of(field->name));
        const char *value = arena_copy(&transfer->arena, slice_of(field->value));
        if (!name || !value)
            return 0;
        http_head_append(&head, name, slice_trim(slice_of(value)), &transfer->arena);
    }
    record_head(transfer, &head);
    prepare_body(transfer, &head);
    return transfer->needs_raw_body || transfer->has_read_enough ? 0 : length;
}

static size_t on_data(char *data, UNUSED size_t one, size_t length, void *context)
{
    struct transfer *transfer = context;
    struct fetched *result = &transfer->result;
    if (transfer->keeps_body) {
        size_t space = transfer->params->max_body - result->body.length;
        result->is_truncated |= length > space;
        text_add(&result->body, (struct slice){data, MIN(length, space)});
    }
    transfer->bytes_read += length;
    transfer->has_read_enough |= transfer->bytes_read > transfer->max_read;
    return transfer->has_read_enough ? 0 : length;
}

static int on_progress(UNUSED void *context, UNUSED curl_off_t to_receive,
                       UNUSED curl_off_t received, UNUSED curl_off_t to_send,
                       UNUSED curl_off_t sent)
{
    return is_interrupted();
}

/* libcurl follows no redirect unless it is told to. Any certificate is accepted, which is safe
 * because the daemon itself gave the address, and nothing secret is sent. */
bool fetcher_init(struct fetcher *fetcher)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return false;
    CURL *curl = fetcher->curl = curl_easy_init();
    long timeout = fetcher->timeout == FOREVER ? 0 : MAX(fetcher->timeout / MILLISECOND, 1);
    return curl && SET(curl, PROTOCOLS_STR, "http,https") && SET(curl, PROXY, "") &&
           SET(curl, NETRC, (long)CURL_NETRC_IGNORED) && SET(curl, SSL_VERIFYPEER, 0L) &&
           SET(curl, SSL_VERIFYHOST, 0L) && SET(curl, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(curl, MAXCONNECTS, 1L) && SET(curl, TIMEOUT_MS, MIN(timeout, INT_MAX)) &&
           SET(curl, NOSIGNAL, 1L) && SET(curl, USERAGENT, "evenkeel-warm/" EVENKEEL_VERSION) &&
           SET(curl, HEADERFUNCTION, on_header) && SET(curl, WRITEFUNCTION, on_data) &&
           SET(curl, XFERINFOFUNCTION, on_progress) && SET(curl, NOPROGRESS, 0L);
}

void fetcher_free(struct fetcher *fetcher)
{
    if (fetcher->curl) {
        curl_easy_cleanup(fetcher->curl);
        curl_global_cleanup();
    }
    arena_free(&fetcher->listeners.arena);
}

/* Returns a list with the two parts joined at its head, or NULL after marking the arena as failed.
 * The list lives in the arena, and libcurl only reads it. */
static struct curl_slist *prepend(struct curl_slist *list, const char *start, struct slice end,
                                  struct arena *arena)
{
    struct curl_slist *head = arena_allocate(arena, 1, sizeof *head);
    if (head)
        *head =
            (struct curl_slist){arena_copy(arena, ARENA_JOIN(arena, slice_of(start), end)), list};
    return head;
}

/* Whatever host the URL names, libcurl connects to the listener's address, and resolves nothing. */
static bool set_listener(struct transfer *transfer, const struct warm_listener *listener)
{
    CURL *curl = transfer->fetcher->curl;
    struct address address = listener->address;
    bool is_unix = address_is_unix(&address);
    long scope = 0;
    if (address.any.sa_family == AF_INET6) {
        scope = address.v6.sin6_scope_id;
        address.v6.sin6_scope_id = 0;
    }
    struct curl_slist *connect_to =
        is_unix ? NULL
                : prepend(NULL, "::", slice_of(address_format(&address).string), &transfer->arena);
    return SET(curl, UNIX_SOCKET_PATH, is_unix ? address.local.sun_path : NULL) &&
           SET(curl, CONNECT_TO, connect_to) && SET(curl, ADDRESS_SCOPE, scope) &&
           SET(curl, HAPROXYPROTOCOL, (long)listener->wants_proxy_header);
}

/* The host and the target are given apart from the URL, which libcurl would spell in its own way.
 * A header with no value removes the one that libcurl adds. */
static bool set_request(struct transfer *transfer, const struct url *url)
{
    CURL *curl = transfer->fetcher->curl;
    struct arena *arena = &transfer->arena;
    const char *encoding = transfer->params->encoding;
    struct curl_slist *headers =
        prepend(NULL, "Accept-Encoding: ", slice_of(encoding ? encoding : ""), arena);
    headers = prepend(headers, "Host: ", url->authority, arena);
    return SET(curl, URL, arena_copy(arena, transfer->params->url)) &&
           SET(curl, REQUEST_TARGET, arena_copy(arena, url->target)) &&
           SET(curl, HTTPHEADER, headers) &&
           SET(curl, ACCEPT_ENCODING, transfer->decodes ? "" : NULL) &&
           SET(curl, HEADERDATA, transfer) && SET(curl, WRITEDATA, transfer);
}

static const char *describe_failure(CURLcode code, bool has_head)
{
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return "it took too long; raise --timeout";
    case CURLE_BAD_CONTENT_ENCODING:
    case CURLE_WRITE_ERROR: /* bytes follow the end of the compressed data */
        return "its compressed body is damaged; check the origin";
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_PARTIAL_FILE:
        return has_head ? "the response was cut short; see the daemon's log"
                        : "the listener closed without an answer; see that its access rules let "
                          "this machine in";
    default:
        return curl_easy_strerror(code);
    }
}

static void record_unreachable(struct transfer *transfer, const struct warm_listener *listener,
                               CURLcode code)
{
    long error = 0;
    if (code == CURLE_COULDNT_CONNECT)
        curl_easy_getinfo(transfer->fetcher->curl, CURLINFO_OS_ERRNO, &error);
    transfer->result.is_unreachable = true;
    text_printf(&transfer->result.problem,
                "cannot connect to the listener '%s' at %s: %s; see the daemon's log, or choose "
                "another with --listener",
                listener->name, address_format(&listener->address).string,
                error ? socket_error_text((int)error) : curl_easy_strerror(code));
}

static void send_through(struct transfer *transfer, const struct warm_listener *listener,
                         const struct url *url)
{
    struct fetched *result = &transfer->result;
    bool is_ready =
        set_listener(transfer, listener) && set_request(transfer, url) && !transfer->arena.failed;
    CURLcode code = is_ready ? curl_easy_perform(transfer->fetcher->curl) : CURLE_OUT_OF_MEMORY;
    if (transfer->arena.failed || result->body.failed || result->content_type.failed) {
        code = CURLE_OUT_OF_MEMORY;
    } else if (transfer->has_read_enough) {
        code = CURLE_OK;
        result->has_length = false;
    }
    transfer->needs_raw_body |= transfer->decodes && !transfer->keeps_body &&
                                (code == CURLE_BAD_CONTENT_ENCODING || code == CURLE_WRITE_ERROR);
    if (has_failed(result))
        return;
    result->has_body = code == CURLE_OK && transfer->keeps_body;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_SSL_CONNECT_ERROR)
        record_unreachable(transfer, listener, code);
    else if (code != CURLE_OK)
        text_add_string(&result->problem, describe_failure(code, result->status != 0));
    else if (result->cache_result == RESULT_STALE_ON_ERROR)
        text_add_string(&result->problem,
                        "the origin failed, so the copy is still stale; check it");
    else if (result->status >= 400)
        text_printf(&result->problem, "%u %s%s", result->status, http_status_reason(result->status),
                    result->status == TOO_MANY_REQUESTS ? "; lower --rate" : "");
}

/* Returns false if a signal ended the wait. */
static bool wait_for_turn(struct fetcher *fetcher)
{
    nanos now;
    while (!is_interrupted() && (now = clock_now()) < fetcher->next_request_at) {
        nanos pause = MIN(fetcher->next_request_at - now, 100 * MILLISECOND);
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
    fetcher->next_request_at = clock_now() + fetcher->interval;
    return !is_interrupted();
}

static struct fetched fetch_once(struct fetcher *fetcher, const struct fetch_params *params,
                                 bool decodes)
{
    struct transfer transfer = {fetcher, params, .decodes = decodes};
    struct url url = url_parts(params->url);
    const struct warm_listener *listener = warm_listeners_choose(&fetcher->listeners, &url);
    if (!listener)
        text_printf(&transfer.result.problem,
                    "no listener that was chosen serves the %s over %s; use %s",
                    fetcher->cache ? "cache" : "site", url.is_secure ? "https" : "http",
                    url.is_secure ? "http://" : "https://");
    else if (wait_for_turn(fetcher))
        send_through(&transfer, listener, &url);
    else
        text_add_string(&transfer.result.problem, "interrupted");
    arena_free(&transfer.arena);
    if (!transfer.needs_raw_body)
        return transfer.result;

    fetched_free(&transfer.result);
    struct fetched raw = fetch_once(fetcher, params, false);
    if (raw.cache_result == RESULT_HIT && transfer.result.cache_result != RESULT_HIT)
        raw.cache_result = RESULT_STORED; /* by the first request */
    return raw;
}

/* Some origins compress even when they are not asked to, so a body to keep is always decoded. */
struct fetched fetch(struct fetcher *fetcher, const struct fetch_params *params)
{
    struct fetched result = fetch_once(fetcher, params, params->keep != 0);
    for (int tries = 1; tries < MAX_TRIES && result.status == TOO_MANY_REQUESTS; tries++) {
        fetcher->next_request_at = MAX(fetcher->next_request_at, clock_now() + result.retry_after);
        fetched_free(&result);
        result = fetch_once(fetcher, params, params->keep != 0);
    }
    return result;
}

void fetched_free(struct fetched *fetched)
{
    text_free(&fetched->problem);
    text_free(&fetched->location);
    text_free(&fetched->content_type);
    text_free(&fetched->body);
}
