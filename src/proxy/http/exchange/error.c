/* Tells a client why its exchange failed: with an error page, or for gRPC with a status. */
#include <stdio.h>

#include "proxy/http/exchange/state.h"
#include "proxy/http/local_response.h"

static const struct error_page *find_page(const struct pipeline *pipeline, unsigned status)
{
    for (; pipeline; pipeline = pipeline->parent) {
        ARRAY_EACH (page, pipeline->error_pages) {
            if (page->status == status)
                return page;
        }
    }
    return NULL;
}

static void send_page(struct exchange *exchange)
{
    const struct end_reason_info *info = &end_reasons[exchange->end_reason];
    const struct error_page *page = find_page(exchange->pipeline, info->status);
    struct local_response response = {.status = info->status};
    char text[160];
    if (page) {
        response.content_type = page->content_type;
        response.body = page->body;
    } else {
        snprintf(text, sizeof text, "%u %s\n%s\n", info->status, http_status_reason(info->status),
                 info->explanation);
        response.body = slice_of(text);
        /* A client is told the details of its own faults, but not those of a backend's. */
        if (info->status < 500 && exchange->log.detail.length > 0)
            response.body =
                ARENA_JOIN(&exchange->arena, response.body, exchange->log.detail, SLICE("\n"));
    }

    if (exchange->error_field.name.length > 0)
        local_response_add(&response, exchange->error_field.name, exchange->error_field.value);
    else if (end_reason_is_busy(exchange->end_reason))
        local_response_add(&response, slice_of("Retry-After"), slice_of("1"));
    local_response_add(&response, slice_of("Cache-Control"), slice_of("no-store"));
    local_response_add(&response, slice_of("X-Request-Id"), exchange->message.request.id);
    local_response_send(&response, exchange);
}

static enum grpc_status grpc_status_for(enum end_reason reason)
{
    switch (reason == REJECTED_CONNECT_TIMEOUT ? 503 : end_reasons[reason].status) {
    case 400:
        return GRPC_INTERNAL;
    case 401:
        return GRPC_UNAUTHENTICATED;
    case 403:
        return GRPC_PERMISSION_DENIED;
    case 404:
    case 501:
        return GRPC_UNIMPLEMENTED;
    case 408:
    case 504:
        return GRPC_DEADLINE_EXCEEDED;
    case 413:
    case 414:
    case 429:
    case 431:
        return GRPC_RESOURCE_EXHAUSTED;
    default:
        return GRPC_UNAVAILABLE;
    }
}

/* The status goes in the head if no response has begun, and in the trailers otherwise. */
static void send_grpc_status(struct exchange *exchange)
{
    char number[12];
    snprintf(number, sizeof number, "%d", grpc_status_for(exchange->end_reason));
    struct http_field fields[] = {
        {SLICE("grpc-status"), slice_of(number), .kind = FIELD_OTHER},
        {SLICE("grpc-message"), slice_of(end_reasons[exchange->end_reason].explanation),
         .kind = FIELD_OTHER},
        {SLICE("content-type"), SLICE("application/grpc"), .kind = FIELD_OTHER},
        {SLICE("x-request-id"), exchange->message.request.id, .kind = FIELD_OTHER},
    };
    struct http_head head = {.status = 200,
                             .reason = SLICE("OK"),
                             .framing = BODY_SIZED,
                             .fields = {fields, LENGTH_OF(fields)}};
    struct http_head trailers = {.fields = {fields, 2}};

    struct piece piece = {.data = SLICE(""), .is_last = true};
    if (exchange->status == 0)
        piece.head = &head;
    else
        piece.trailers = &trailers;
    exchange_keep_coding(exchange);
    exchange_deliver(exchange, &piece);
}

static bool can_add_grpc_trailers(const struct exchange *exchange)
{
    return exchange->status == 200 && exchange->response_is_chunked &&
           !exchange->response_is_written && exchange->log.grpc_status == GRPC_NO_STATUS;
}

void exchange_send_error(struct exchange *exchange)
{
    if (!end_reason_is_error(exchange->end_reason) || exchange_client_state(exchange).is_broken)
        return;
    if (exchange->message.is_grpc && (exchange->status == 0 || can_add_grpc_trailers(exchange)))
        send_grpc_status(exchange);
    else if (exchange->status == 0)
        send_page(exchange);
}
