/* Takes the place of a backend in a dry run, and works out whether the request has decided which
 * pool and backend it got. */
#include "cli/model/dry_run_state.h"
#include "fastcgi/params.h"
#include "upstream/sticky.h"

/* A key says nothing if it holds something that is new for each request. */
static bool is_steady(const struct dry_run *run, const struct key_source *source, struct slice key)
{
    struct slice id = run->outcome.id;
    return !template_uses(source->template, VALUE_SET(VALUE_CLIENT_PORT)) &&
           !(id.length > 0 && memmem(key.data, key.length, id.data, id.length));
}

static enum chosen_by how_pool_was_chosen(const struct dry_run *run, const struct dial *dial)
{
    struct upstream_target *split =
        run->exchange ? exchange_pipeline(run->exchange)->targets : NULL;
    while (split && !split->picker)
        split = split->next;
    size_t weighted = 0;
    for (size_t i = 0; split && i < split->pools.count; i++)
        weighted += split->pools.items[i].weight > 0;
    if (weighted < 2)
        return CHOSEN_AS_ONLY;

    struct request *request = dial->selection.request;
    struct pool_choice choice = {split, exchange_generation(run->exchange), request, .tried = 0};
    if (sticky_pool_of_split(&choice, dial_now(dial)) != PICK_NONE)
        return CHOSEN_BY_COOKIE;
    struct slice key = request_key(request, &split->key);
    return key.length > 0 && is_steady(run, &split->key, key) ? CHOSEN_BY_KEY : CHOSEN_BY_CHANCE;
}

/* Each daemon has a subset of its own. */
static enum chosen_by how_backend_was_chosen(const struct dry_run *run, const struct dial *dial,
                                             const struct backend *backend)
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
    if (selection->lease.is_tied && is_steady(run, &pool->config->hash_key, selection->key))
        return CHOSEN_BY_KEY;
    return pool->config->balance == &first_picker ? CHOSEN_AS_FIRST : CHOSEN_BY_CHANCE;
}

static const struct pool *heaviest_pool(const struct dry_run *run, const split_list *split)
{
    const struct split_entry *heaviest = split->items;
    ARRAY_EACH (entry, *split)
        heaviest = entry->weight > heaviest->weight ? entry : heaviest;
    return &dry_run_generation(run)->pools.items[heaviest->pool.index];
}

void dry_run_note_choice(struct dry_run *run, const struct dial *dial)
{
    struct dry_outcome *outcome = &run->outcome;
    outcome->pool_chosen_by = how_pool_was_chosen(run, dial);
    if (outcome->pool_chosen_by == CHOSEN_BY_CHANCE) {
        outcome->pool = heaviest_pool(run, &dry_run_route_of(run->exchange)->config->split);
        return;
    }
    outcome->pool = dial_pool(dial);
    outcome->key = ARENA_JOIN(&run->arena, dial->selection.key);
    const struct backend *backend = pool_find_backend(outcome->pool, dial_endpoint(dial));
    outcome->backend_chosen_by = how_backend_was_chosen(run, dial, backend);
    outcome->backend = outcome->backend_chosen_by == CHOSEN_BY_CHANCE ? NULL : backend;
}

/* Returns the reason for which the FastCGI protocol would refuse the request, or NOT_ENDED. */
static enum end_reason write_params(struct dry_run *run, const struct dial *dial,
                                    struct request_message *message)
{
    struct fastcgi_request request = {&dial_pool(dial)->config->fastcgi, &message->head,
                                      &message->request, .peers = &run->session.base.peers};
    struct slice path = {message->head.target.data, slice_length_before(message->head.target, "?")};
    request.script = fastcgi_find_script(request.config, path, message->request.arena);
    request.script_name = request.script.name;
    if (request.script.status == SCRIPT_NOT_FOUND || request.script.status == SCRIPT_AMBIGUOUS)
        return request.script.status == SCRIPT_NOT_FOUND ? REJECTED_NO_ROUTE
                                                         : REJECTED_AMBIGUOUS_PATH;
    fastcgi_write_begin(&run->params, false);
    fastcgi_write_params(&run->params, &request);
    fastcgi_end_params(&run->params);
    run->arena.failed |= run->params.out.failed;
    return run->params.is_too_large ? REJECTED_HEAD_TOO_LARGE : NOT_ENDED;
}

/* Ends the upstream request before anything is sent, so that it says nothing of the backend. */
static bool open_attempt(struct attempt *attempt, struct dial *dial,
                         struct idle_pool *idle_pool UNUSED, enum reuse reuse UNUSED)
{
    struct dry_run *run = CONTAINER_OF(dial->context, struct dry_run, worker.upstream);
    const struct generation *generation = dry_run_generation(run);
    attempt->refusal = COMPLETED_PROXIED;
    if (dial->client.self != &run->session.base) { /* such as a notice of a purge */
        CONTAINER_OF(attempt, struct upstream_request, attempt)->status = 200;
        return false;
    }

    const struct pool_config *declared =
        &generation->config->pools.items[dial_pool(dial) - generation->pools.items];
    text_clear(&run->params.out);
    enum end_reason refusal = declared->protocol == PROTOCOL_FASTCGI
                                  ? write_params(run, dial, attempt->message)
                                  : NOT_ENDED;
    if (refusal != NOT_ENDED) {
        attempt->refusal = refusal;
        return false;
    }

    dry_run_note_choice(run, dial);
    run->outcome.is_forwarded = true;
    run->outcome.target = ARENA_JOIN(&run->arena, attempt->message->head.target);
    if (run->options.observer)
        run->options.observer->on_forward(run->options.observer, attempt->message,
                                          text_slice(&run->params.out));
    return false;
}

const struct upstream_protocol dry_run_protocol = {.open = open_attempt};
