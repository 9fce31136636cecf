/* An errand that feeds a fill. */
#include <stdlib.h>

#include "proxy/http/handlers/cache/cache.h"
#include "proxy/http/subrequest.h"

struct fetch {
    struct subrequest subrequest;
    struct wakeup wakeup;
};

static void heed_needs(struct fetch *fetch)
{
    struct exchange *exchange = fetch->subrequest.exchange;
    struct caching *caching = exchange->caching;
    if (!caching || !caching->fill || caching->step != CACHING_FEEDS)
        return;
    struct fill_needs needs = fill_needs(caching->fill);
    fetch->subrequest.is_congested = needs.is_congested;
    if (!needs.is_wanted)
        exchange_end(exchange, ABORTED_CLIENT_LEFT);
}

static void take(struct subrequest *subrequest, const struct piece *piece)
{
    struct caching *caching = subrequest->exchange->caching;
    if (!caching || !caching->fill || caching->step != CACHING_FEEDS)
        return;
    fill_write(caching->fill, piece->data, piece->is_last);
    if (piece->is_last) {
        caching->fill = NULL;
        subrequest->is_congested = false;
    }
    heed_needs((struct fetch *)subrequest);
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct fetch *fetch = CONTAINER_OF(wakeup, struct fetch, wakeup);
    heed_needs(fetch);
    exchange_advance(fetch->subrequest.exchange);
}

static void on_end(struct subrequest *subrequest, enum end_reason why UNUSED)
{
    struct fetch *fetch = (struct fetch *)subrequest;
    wakeup_cancel(&fetch->wakeup);
    free(fetch);
}

static const struct subrequest_kind fetch_kind = {take, on_end};

static struct caching *copy_caching(struct exchange *fetcher, const struct caching *model)
{
    struct caching *caching = arena_take(&fetcher->arena, sizeof *caching);
    struct http_head asked = model->asked;
    struct slice key = ARENA_JOIN(&fetcher->arena, model->query.key);
    if (!caching || !http_head_move_to_arena(&asked, 0, &fetcher->arena) || fetcher->arena.failed ||
        !exchange_is_active(fetcher))
        return NULL;
    *caching = (struct caching){
        .exchange = fetcher,
        .cache = model->cache,
        .asked = asked,
        .query = {key, model->query.hash, model->query.source, .request = &caching->asked},
        .cache_request = model->cache_request,
        .stale = object_retain(model->stale),
        .fill = model->fill,
        .is_validating = model->is_validating,
        .asks_for_all = model->asks_for_all};
    record_hold(&caching->cache->record);
    return caching;
}

struct exchange *fetch_start(struct exchange *exchange)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch ||
        !subrequest_start(&fetch->subrequest, &fetch_kind, exchange, exchange->route, FOREVER)) {
        free(fetch);
        return NULL;
    }
    struct exchange *fetcher = fetch->subrequest.exchange;
    wakeup_init(&fetch->wakeup, worker_loop(exchange_worker(exchange)), on_wakeup);
    fetcher->caching = copy_caching(fetcher, exchange->caching);
    if (!fetcher->caching) {
        exchange_end(fetcher, REJECTED_RESOURCES);
        return NULL;
    }
    exchange->caching->fill = NULL;
    fill_set_wakeup(fetcher->caching->fill, &fetch->wakeup);
    return fetcher;
}

void fetch_take_attempt(struct exchange *fetcher, struct exchange *exchange)
{
    fetcher->settings = exchange->settings;
    fetcher->attempt = exchange->attempt;
    exchange->attempt = (struct attempt){0};
    channel_attach(fetcher->attempt.channel, exchange_advance, fetcher);
    dial_take_over(&fetcher->dial, &exchange->dial);
}
