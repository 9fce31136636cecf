/* Responses that need no backend: a route's own, and errors. */
#include <inttypes.h>
#include <stdio.h>

#include "http/date.h"
#include "http/h1/hop.h"
#include "proxy/http/exchange/state.h"
#include "route/path.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct answer {
    unsigned status;
    const char *content_type;
    struct slice body;
    size_t count;
    struct http_field fields[8];
};

static void add(struct answer *answer, const char *name, struct slice value)
{
    answer->fields[answer->count++] =
        (struct http_field){slice_of(name), value, .kind = FIELD_OTHER};
}

static void send_answer(struct exchange *exchange, struct answer *answer)
{
    struct http_date date = http_date_format(time(NULL));
    add(answer, "Date", slice_of(date.string));
    if (answer->body.length > 0)
        add(answer, "Content-Type", slice_of(answer->content_type));
    struct http_head head = {
        .status = answer->status,
        .reason = slice_of(http_status_reason(answer->status)),
        .framing = http_status_has_body(answer->status) ? BODY_SIZED : BODY_NONE,
        .content_length = answer->body.length,
        .fields = {answer->fields, answer->count},
    };
    edit_response(exchange, &head);
    transfer_to_client(exchange, &(struct piece){&head, answer->body, .is_last = true});
}

static struct slice location_for(struct exchange *exchange, const struct redirect_config *redirect)
{
    if (redirect->url)
        return slice_of(redirect->url);
    add_forwarding_fields(exchange);
    struct slice scheme = redirect->scheme ? slice_of(redirect->scheme) : exchange->scheme;
    struct slice host = http_head_value(&exchange->head, "Host");
    if (redirect->pool.name) {
        struct slice name = slice_of(exchange->dial.selection.lease.endpoint->backend->record.name);
        host = slice_split(&name, '@'); /* DNS adds the address to the name */
    } else if (redirect->host) {
        host = slice_of(redirect->host);
    } else if (!slice_equal(scheme, exchange->scheme)) {
        host = http_host_name(host); /* the port belongs to the old scheme */
    }
    edit_request(exchange);
    if (host.length == 0)
        exchange_refuse(
            exchange, REJECTED_BAD_REQUEST,
            (struct http_fault){"it is empty, and the redirect needs it", SLICE("Host")});
    return ARENA_JOIN(&exchange->arena, scheme, SLICE("://"), host,
                      exchange->request.path.length > 0 ? exchange->head.target : slice_of("/"));
}

void answer_for_route(struct exchange *exchange)
{
    const struct route_config *route = exchange->route->config;
    struct answer answer = {route->respond.status, PLAIN_TEXT,
                            slice_of(route->respond.body ? route->respond.body : ""), .count = 0};
    if (route->redirect.section.is_present) {
        answer.status = route->redirect.status;
        add(&answer, "Location", location_for(exchange, &route->redirect));
    }
    exchange_end(exchange, exchange->arena.failed ? REJECTED_RESOURCES : COMPLETED_LOCALLY);
    if (exchange->end_reason == COMPLETED_LOCALLY)
        send_answer(exchange, &answer);
}

bool answer_for_short_link(struct exchange *exchange)
{
    const struct route *route = exchange->route;
    const struct prefix_config *prefix = &route->config->replace_prefix;
    struct arena *arena = &exchange->arena;
    struct slice path = exchange->request.path;
    if (prefix->section.is_present && path.length > 0)
        path = path_normalise(path_replace_prefix(path, prefix->from, prefix->to, arena), arena);
    struct slice url =
        link_table_lookup(route->links, path, exchange_worker(exchange)->index, arena);
    if (arena->failed) {
        exchange_end(exchange, REJECTED_RESOURCES);
    } else if (url.length > 0) {
        struct answer answer = {route->links_status, PLAIN_TEXT, slice_of(""), .count = 0};
        add(&answer, "Location", url);
        exchange_end(exchange, COMPLETED_LOCALLY);
        send_answer(exchange, &answer);
    }
    return !exchange_is_active(exchange);
}

void answer_with_text(struct exchange *exchange, unsigned status, struct slice text)
{
    exchange_end(exchange, COMPLETED_LOCALLY);
    send_answer(exchange, &(struct answer){status, PLAIN_TEXT, text, .count = 0});
}

static bool use_page(struct answer *answer, const struct http_options *http)
{
    ARRAY_EACH (page, http->error_pages) {
        if (page->status == answer->status) {
            answer->content_type = page->content_type;
            answer->body = page->body;
            return true;
        }
    }
    return false;
}

void answer_for_ending(struct exchange *exchange)
{
    const struct end_reason_info *ending = &end_reasons[exchange->end_reason];
    struct answer answer = {ending->status, PLAIN_TEXT, .count = 0};
    char text[160];
    if (!use_page(&answer, &exchange->route->config->http) &&
        !use_page(&answer, &exchange->frontend->config->http)) {
        snprintf(text, sizeof text, "%u %s\n%s\n", ending->status,
                 http_status_reason(ending->status), ending->explanation);
        answer.body = slice_of(text);
        /* A client is told of its own faults, but not of a backend's. */
        if (ending->status < 500 && exchange->detail.length > 0)
            answer.body = ARENA_JOIN(&exchange->arena, answer.body, exchange->detail, SLICE("\n"));
    }
    char seconds[24];
    nanos retry_after = exchange->admission.retry_after;
    if (exchange->end_reason == REJECTED_NO_KEY)
        add(&answer, "WWW-Authenticate", slice_of("Bearer"));
    if (retry_after > 0) {
        snprintf(seconds, sizeof seconds, "%" PRId64, whole_seconds(retry_after));
        add(&answer, "Retry-After", slice_of(seconds));
    }
    add(&answer, "Cache-Control", slice_of("no-store"));
    add(&answer, "X-Request-Id", exchange->request_id);
    send_answer(exchange, &answer);
}
