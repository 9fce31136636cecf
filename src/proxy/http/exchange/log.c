/* Records an exchange that has ended, in the access log, in tails, in its trace and in the samples
 * of recent requests. */
#include "base/prefetch.h"
#include "proxy/http/exchange/state.h"
#include "route/value.h"

#define MAX_PREFETCH 2048

/* Stages move the list of fields before they edit it, and never change a field's bytes. Only the
 * fields that identity.c drops are removed from the first list, so only they call for a copy. */
void exchange_keep_request_head(struct exchange *exchange)
{
    struct http_head *head = arena_take(&exchange->arena, sizeof *head);
    if (!head)
        return;
    *head = exchange->message.head;
    exchange->log.request_head = head;
    size_t size = (uintptr_t)(head + 1) - (uintptr_t)head->method.data;
    exchange->log.request_memory = (struct slice){head->method.data, MIN(size, MAX_PREFETCH)};
    if (head->kinds & (KIND(FIELD_EVENKEEL) | KIND(FIELD_CGI_VARIABLE) | FORWARDING_KINDS))
        http_head_reserve(head, 0, &exchange->arena);
}

/* Other requests have pushed this one's head out of the processor's cache. It is loaded again while
 * the response is written. */
void exchange_keep_response_head(struct exchange *exchange, const struct http_head *head)
{
    struct exchange_log *log = &exchange->log;
    prefetch(log->request_memory.data, log->request_memory.length);
    if (exchange_worker(exchange)->logged_values & VALUE_SET(VALUE_RESPONSE_HEADER))
        log->response_head = http_head_copy(head, &exchange->arena);
}

/* A tunnel that stayed open for hours was not a slow request. */
static nanos duration_of(const struct exchange *exchange)
{
    return exchange_is_tunnel(exchange) ? exchange->log.until_response
                                        : exchange_now(exchange) - exchange->log.started_at;
}

bool exchange_begin_log(struct exchange *exchange, struct log_record *record)
{
    struct worker_context *worker = exchange_worker(exchange);
    record->slots =
        recent_offer(&worker->recent, duration_of(exchange), worker_now(worker), &worker->random);
    record->is_logged = exchange->pipeline->is_logged && worker_logs_next(worker);
    if (!record->is_logged && !worker_has_tails(worker) && !exchange->message.is_traced &&
        !record->slots.uniform && !record->slots.slow)
        return false;
    record->entry =
        session_entry(exchange_session(exchange), exchange->log.started_at, exchange->end_reason);
    return true;
}

static void describe_request(const struct exchange *exchange, struct log_entry *entry)
{
    const struct request *request = &exchange->message.request;
    if (memcmp(&entry->numbers.client, &request->client, sizeof request->client) != 0)
        entry->numbers.client_port = 0; /* the port is that of a proxy in front */
    entry->numbers.client = request->client;
    entry->application = request->application;
    entry->user = request_user(request);
    entry->request_id = request->id;

    const struct http_head *head =
        exchange->log.request_head ? exchange->log.request_head : request->head;
    if (!head)
        return;
    bool may_hold_password = memchr(request->host.data, '@', request->host.length);
    entry->host = may_hold_password ? slice_of("") : request->host;
    entry->method = head->method;
    entry->target = request->target;
    entry->protocol = slice_of(head->is_http2            ? "HTTP/2.0"
                               : head->minor_version > 0 ? "HTTP/1.1"
                                                         : "HTTP/1.0");
    entry->referer = http_head_value(head, "Referer");
    entry->user_agent = http_head_value(head, "User-Agent");
}

static void describe_outcome(const struct exchange *exchange, struct log_entry *entry)
{
    const struct exchange_log *log = &exchange->log;
    entry->numbers.status = exchange->status;
    entry->numbers.end_reason = exchange->end_reason;
    entry->numbers.tries = log->try_count;
    entry->tries = log->tries;
    entry->numbers.until_connected = log->until_connected;
    entry->numbers.until_response = log->until_response;
    entry->numbers.bytes_in = log->bytes_in;
    entry->numbers.bytes_out = log->bytes_out;
    entry->numbers.body_bytes_out = log->body_bytes_out;
    entry->route = exchange->pipeline->route_name;
    entry->pool = log->pool;
    entry->backend = log->backend;
    entry->detail = log->detail;
    if (log->pool.length > 0)
        log_entry_set_priority(entry, exchange->message.request.priority);
    if (log->grpc_status != GRPC_NO_STATUS)
        entry->grpc_status =
            slice_of(listener_counters.items[LISTENER_GRPC_OK + log->grpc_status].cause);
}

static void find_sources(struct exchange *exchange, struct log_sources *sources)
{
    const struct session *session = exchange_session(exchange);
    const struct conn *conn = session->kind->info(session).conn;
    *sources = (struct log_sources){.request = &exchange->message.request,
                                    .request_head = exchange->log.request_head,
                                    .response_head = exchange->log.response_head,
                                    .tls = conn ? conn->tls : NULL,
                                    .server_name = exchange->message.request.server_name};
}

void exchange_end_log(struct exchange *exchange, struct log_record *record)
{
    struct worker_context *worker = exchange_worker(exchange);
    describe_request(exchange, &record->entry);
    describe_outcome(exchange, &record->entry);
    struct log_sources sources;
    if (record->is_logged && worker->logged_values) {
        find_sources(exchange, &sources);
        record->entry.sources = &sources;
    }
    worker_record(worker, &record->entry, record->is_logged);
    record->entry.sources = NULL;
    if (exchange->message.is_traced && worker->exporter)
        exporter_push(worker->exporter, worker->index, &record->entry);

    record->entry.numbers.until_end = duration_of(exchange);
    if (record->slots.uniform || record->slots.slow)
        recent_fill(record->slots, &record->entry);
}
