#include "proxy/http/filters/log_heads.h"

#include "proxy/session.h"

struct kept_head {
    struct filter filter;
    const struct http_head *head;
};

static void keep_response(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    ((struct kept_head *)filter)->head = http_head_copy(head, exchange_arena(exchange));
}

static const struct filter_kind response_kind = {.name = "log_response", .on_head = keep_response};

/* By now the route's filters have been added, so one that is added here sees the head last. */
static void watch_response(struct filter *filter UNUSED, struct exchange *exchange,
                           struct http_head *head UNUSED)
{
    if (exchange_worker(exchange)->logged_values & VALUE_SET(VALUE_RESPONSE_HEADER))
        exchange_add_filter(exchange, &response_kind, sizeof(struct kept_head));
}

static const struct filter_kind request_kind = {.name = "log_request", .on_head = watch_response};

void log_heads_watch(struct exchange *exchange)
{
    struct kept_head *kept = exchange_add_filter(exchange, &request_kind, sizeof *kept);
    const struct http_head *head = exchange_request(exchange)->head;
    struct arena *arena = exchange_arena(exchange);
    struct http_head *copy = kept && head ? arena_take(arena, sizeof *copy) : NULL;
    if (!copy)
        return;
    /* Edits change the list of fields, but never their bytes. */
    *copy = *head;
    if (http_head_reserve(copy, 0, arena))
        kept->head = copy;
}

void log_heads_report(const struct filter *filter, struct log_sources *sources)
{
    if (filter->kind == &request_kind)
        sources->request_head = ((const struct kept_head *)filter)->head;
    else if (filter->kind == &response_kind)
        sources->response_head = ((const struct kept_head *)filter)->head;
}
