/* Takes the place of a backend in an offline proxy, and works out whether the request has decided
 * which pool and backend it got. */
#include "cli/model/offline_proxy_state.h"
#include "upstream/protocol_fastcgi.h"
#include "upstream/sticky.h"

/* A key says nothing if it holds something that is new for each request. */
static bool is_steady(const struct offline_proxy *proxy, const struct key_source *source,
                      struct slice key)
{
    struct slice id = proxy->outcome.id;
    return !template_uses(source->template, VALUE_SET(VALUE_CLIENT_PORT)) &&
           !(id.length > 0 && memmem(key.data, key.length, id.data, id.length));
}

static enum chosen_by how_pool_was_chosen(const struct offline_proxy *proxy,
                                          const struct dial *dial)
{
    struct upstream_target *split =
        proxy->exchange ? exchange_pipeline(proxy->exchange)->targets : NULL;
    while (split && !split->picker)
        split = split->next;
    size_t weighted = 0;
    for (size_t i = 0; split && i < split->pools.count; i++)
        weighted += split->pools.items[i].weight > 0;
    if (weighted < 2)
        return CHOSEN_AS_ONLY;

    struct request *request = dial->selection.request;
    struct pool_choice choice = {split, exchange_generation(proxy->exchange), request, .tried = 0};
    if (sticky_pool_of_split(&choice, dial_now(dial)) != PICK_NONE)
        return CHOSEN_BY_COOKIE;
    struct slice key = request_key(request, &split->key);
    return key.length > 0 && is_steady(proxy, &split->key, key) ? CHOSEN_BY_KEY : CHOSEN_BY_CHANCE;
}

/* Each daemon has a subset of its own. */
static enum chosen_by how_backend_was_chosen(const struct offline_proxy *proxy,
                                             const struct dial *dial, const struct backend *backend)
{
    const struct selection *selection = &dial->selection;
    const struct pool *pool = dial_pool(dial);
    const struct backend *sticky = table_get(&pool->by_token, selection->cookie);
    if (sticky && sticky->endpoint == backend->endpoint && !backend->config->backup)
        return CHOSEN_BY_COOKIE;

    size_t peers = 0;
    ARRAY_EACH (other, pool->backends) {
        peers += backend_is_serving(other) && other->config->backup == backend->config->backup;
        if (peers > 1)
            break;
    }
    if (peers == 1)
        return CHOSEN_AS_ONLY;
    if (pool->config->subset > 0)
        return CHOSEN_BY_CHANCE;
    if (selection->lease.is_tied && is_steady(proxy, &pool->config->hash_key, selection->key))
        return CHOSEN_BY_KEY;
    return pool->config->balance == &first_picker ? CHOSEN_AS_FIRST : CHOSEN_BY_CHANCE;
}

static const struct pool *heaviest_pool(const struct offline_proxy *proxy, const split_list *split)
{
    const struct split_entry *heaviest = split->items;
    ARRAY_EACH (entry, *split)
        heaviest = entry->weight > heaviest->weight ? entry : heaviest;
    return &offline_proxy_generation(proxy)->pools.items[heaviest->pool.index];
}

void offline_proxy_note_choice(struct offline_proxy *proxy, const struct dial *dial)
{
    struct offline_outcome *outcome = &proxy->outcome;
    outcome->pool_chosen_by = how_pool_was_chosen(proxy, dial);
    if (outcome->pool_chosen_by == CHOSEN_BY_CHANCE) {
        outcome->pool =
            heaviest_pool(proxy, &offline_proxy_route_of(proxy->exchange)->config->split);
        return;
    }
    outcome->pool = dial_pool(dial);
    outcome->key = ARENA_JOIN(&proxy->arena, dial->selection.key);
    const struct backend *backend = pool_find_backend(outcome->pool, dial_endpoint(dial));
    outcome->backend_chosen_by = how_backend_was_chosen(proxy, dial, backend);
    outcome->backend = outcome->backend_chosen_by == CHOSEN_BY_CHANCE ? NULL : backend;
}

/* Returns the reason for which the FastCGI protocol would refuse the request, or NOT_ENDED. */
static enum end_reason write_params(struct offline_proxy *proxy, const struct dial *dial,
                                    struct request_message *message)
{
    struct fastcgi_request request;
    enum end_reason refusal = fastcgi_prepare_request(&request, dial, message);
    if (refusal != NOT_ENDED)
        return refusal;
    fastcgi_write_begin(&proxy->params, false);
    fastcgi_write_params(&proxy->params, &request);
    fastcgi_end_params(&proxy->params);
    proxy->arena.failed |= proxy->params.out.failed;
    return proxy->params.is_too_large ? REJECTED_HEAD_TOO_LARGE : NOT_ENDED;
}

/* Ends the upstream request before anything is sent, so that it says nothing of the backend. */
static bool open_attempt(struct attempt *attempt, struct dial *dial,
                         struct idle_pool *idle_pool UNUSED, enum reuse reuse UNUSED)
{
    struct offline_proxy *proxy =
        CONTAINER_OF(dial->context, struct offline_proxy, worker.upstream);
    const struct generation *generation = offline_proxy_generation(proxy);
    attempt->refusal = COMPLETED_PROXIED;
    if (dial->client.self != &proxy->session.base) { /* such as a notice of a purge */
        CONTAINER_OF(attempt, struct upstream_request, attempt)->status = 200;
        return false;
    }

    const struct pool_config *declared =
        &generation->config->pools.items[dial_pool(dial) - generation->pools.items];
    text_clear(&proxy->params.out);
    enum end_reason refusal = declared->protocol == PROTOCOL_FASTCGI
                                  ? write_params(proxy, dial, attempt->message)
                                  : NOT_ENDED;
    if (refusal != NOT_ENDED) {
        attempt->refusal = refusal;
        return false;
    }

    offline_proxy_note_choice(proxy, dial);
    proxy->outcome.is_forwarded = true;
    proxy->outcome.target = ARENA_JOIN(&proxy->arena, attempt->message->head.target);
    if (proxy->options.observer)
        proxy->options.observer->on_forward(proxy->options.observer, attempt->message,
                                            text_slice(&proxy->params.out));
    return false;
}

const struct upstream_protocol offline_proxy_protocol = {.open = open_attempt};
