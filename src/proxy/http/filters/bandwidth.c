/* Holds a response to the route's `bandwidth`, by pausing after each piece for as long as that
 * piece should have taken. */
#include "proxy/http/pipeline.h"

/* A response that has fallen behind its rate may catch up by this much. */
#define MAX_CREDIT (100 * MILLISECOND)

struct throttle {
    struct filter filter;
    struct exchange *exchange;
    uint64_t per_second;
    uint64_t free_bytes; /* what is left of `after` */
    nanos next_piece_at;
    struct timer timer;
};

static void resume(struct timer *timer)
{
    struct exchange *exchange = CONTAINER_OF(timer, struct throttle, timer)->exchange;
    exchange_pause_delivery(exchange, false);
    exchange_wake(exchange);
}

static bool on_piece(struct filter *filter, struct exchange *exchange, struct piece *piece)
{
    struct throttle *throttle = (struct throttle *)filter;
    uint64_t free_bytes = MIN(throttle->free_bytes, piece->data.length);
    throttle->free_bytes -= free_bytes;

    nanos now = worker_now(exchange_worker(exchange));
    nanos duration = (nanos)((piece->data.length - free_bytes) * SECOND / throttle->per_second);
    throttle->next_piece_at = MAX(throttle->next_piece_at, now - MAX_CREDIT) + duration;
    if (throttle->next_piece_at > now && !piece->is_last) {
        exchange_pause_delivery(exchange, true);
        timer_start(&throttle->timer, throttle->next_piece_at - now);
    }
    return true;
}

static void finish(struct filter *filter, struct exchange *exchange UNUSED)
{
    timer_stop(&((struct throttle *)filter)->timer);
}

static const struct filter_kind throttle_filter = {
    .name = "throttle",
    .on_piece = on_piece,
    .finish = finish,
    .needs_response_body = true,
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct bandwidth_config *config = &builder->config->bandwidth;
    struct bandwidth_config *copy =
        config->section.is_present ? arena_take(builder->arena, sizeof *copy) : NULL;
    if (copy)
        *copy = (struct bandwidth_config){.per_second = config->per_second, .after = config->after};
    return copy;
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    const struct bandwidth_config *config = filter->config;
    struct throttle *throttle =
        head->status != 101 ? exchange_add_filter(exchange, &throttle_filter, sizeof *throttle)
                            : NULL;
    if (!throttle)
        return;
    throttle->exchange = exchange;
    throttle->per_second = config->per_second;
    throttle->free_bytes = config->after;
    timer_init(&throttle->timer, worker_loop(exchange_worker(exchange)), resume);
}

const struct filter_kind bandwidth_filter = {
    .name = "bandwidth",
    .compile = compile,
    .on_head = on_head,
};
