/* What is left of an exchange once it has ended. */
#include "proxy/http/exchange/state.h"

static void describe_request(const struct exchange *exchange, struct log_entry *entry)
{
    const struct http_head *head = exchange->request.head;
    entry->method = head->method;
    struct slice host = exchange->request.host;
    entry->host = memchr(host.data, '@', host.length) ? slice_of("") : host; /* user:password@ */
    entry->target = exchange->request.target;
    entry->protocol = slice_of(head->is_http2            ? "HTTP/2.0"
                               : head->minor_version > 0 ? "HTTP/1.1"
                                                         : "HTTP/1.0");
    entry->referer = http_head_value(head, "Referer");
    entry->user_agent = http_head_value(head, "User-Agent");
}

static struct log_entry entry_for(struct exchange *exchange)
{
    struct log_entry entry =
        session_entry(exchange_session(exchange), exchange->started_at, exchange->end_reason);
    struct log_entry_numbers *numbers = &entry.numbers;
    if (memcmp(&numbers->client, &exchange->request.client, sizeof numbers->client) != 0)
        numbers->client_port = 0; /* it is a proxy's */
    numbers->client = exchange->request.client;
    numbers->status = exchange->status;
    numbers->until_connected = exchange->until_connected;
    numbers->until_response = exchange->until_response;
    numbers->bytes_in = exchange->bytes_in;
    numbers->bytes_out = exchange->bytes_out;
    numbers->body_bytes_out = exchange->body_bytes_out;
    entry.application = exchange->request.application;
    entry.route = exchange->route_name;
    if (exchange->grpc.status != GRPC_NO_STATUS)
        entry.grpc_status =
            slice_of(listener_counters.items[LISTENER_GRPC_OK + exchange->grpc.status].cause);
    if (exchange->cache_result)
        entry.cache = slice_of(exchange->cache_result);
    entry.detail = exchange->detail;
    entry.request_id = exchange->request_id;
    if (exchange->request.head)
        describe_request(exchange, &entry);
    dial_stop_and_describe(&exchange->dial, &entry);
    return entry;
}

void report_exchange(struct exchange *exchange)
{
    struct worker_context *worker = exchange_worker(exchange);
    session_count_end(exchange_session(exchange), exchange->end_reason);
    /* A tunnel that has lasted for hours was not slow. */
    nanos duration =
        exchange_is_tunnel(exchange) ? exchange->until_response : exchange_age(exchange);
    struct recent_slots slots =
        recent_offer(&worker->recent, duration, worker_now(worker), &worker->random);
    bool is_logged = worker_logs_next(worker);
    if (!is_logged && !slots.uniform && !slots.slow)
        return;
    struct log_entry entry = entry_for(exchange);
    if (is_logged)
        access_log_write(worker->access_log, worker->index, &entry);
    entry.numbers.until_end = duration;
    if (slots.uniform || slots.slow)
        recent_fill(slots, &entry);
}
