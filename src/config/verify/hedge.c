/* Checks that a pool with `hedge` can ever send a request to a second backend. */
#include "config/verify/verify.h"

/* The kinds of listener through which a pool is reached, as bits. */
enum pool_use {
    USED_FOR_TCP = 1,
    USED_FOR_HTTP = 2,
    USED_FROM_UNIX_SOCKET = 4, /* by HTTP clients, which then have no address */
};

static void record_use(const struct config *config, unsigned *uses, const struct reference *pool,
                       unsigned use)
{
    for (; pool->name && (uses[pool->index] & use) != use;
         pool = &config->pools.items[pool->index].fallback_pool)
        uses[pool->index] |= use;
}

static void record_uses(const struct config *config, const struct listener_config *listener,
                        unsigned *uses)
{
    unsigned use = listener->mode == MODE_HTTP ? USED_FOR_HTTP : USED_FOR_TCP;
    ARRAY_EACH (bind, listener->bind) {
        if (listener->mode == MODE_HTTP && address_is_unix(&bind->address))
            use |= USED_FROM_UNIX_SOCKET;
    }
    record_use(config, uses, &listener->pool, use);
    ARRAY_EACH (route, listener->routes) {
        record_use(config, uses, &route->pool, use);
        record_use(config, uses, &route->mirror.pool, use);
        ARRAY_EACH (entry, route->split)
            record_use(config, uses, &entry->pool, use);
    }
}

/* A hedge never goes to a backup. A DNS name may stand for several backends. */
static bool may_have_second_backend(const struct pool_config *pool)
{
    size_t count = 0;
    ARRAY_EACH (backend, pool->backends) {
        if (!backend->backup)
            count += backend->address.host ? 2 : 1;
    }
    return count > 1;
}

static bool ties_every_request(const struct pool_config *pool, unsigned uses)
{
    enum key_kind key = pool->hash_key.kind;
    bool is_always_present = key == KEY_GLOBAL || key == KEY_HOST || key == KEY_PATH ||
                             key == KEY_URI ||
                             (key == KEY_CLIENT_IP && !(uses & USED_FROM_UNIX_SOCKET));
    return pool->balance->uses_key && is_always_present;
}

static void warn_of_useless_hedge(struct reader *reader, const struct pool_config *pool,
                                  unsigned uses)
{
    struct position position = position_of(&pool->section, "hedge");
    if (uses == USED_FOR_TCP)
        report_warning(reader->problems, position,
                       "hedge has no effect, since only TCP listeners use this pool; remove it, or "
                       "add 'mode: http' to one");
    else if (!may_have_second_backend(pool))
        report_warning(reader->problems, position,
                       "hedge has no effect, since this pool has no second backend that is not a "
                       "backup; remove it, or add one");
    else if (ties_every_request(pool, uses))
        report_warning(reader->problems, position,
                       "hedge has no effect, since %s ties every request to one backend; remove "
                       "it, or use a picker that does not hash",
                       pool->balance->name);
}

void verify_hedges(struct reader *reader, const struct config *config)
{
    ARRAY_EACH (pool, config->pools) {
        const struct hedge_config *hedge = &pool->hedge;
        if (hedge_is_on(hedge) && hedge->budget.whole > 0 && hedge->budget.part == 0)
            report_error(reader->problems, position_of(&hedge->section, "budget"),
                         "a budget of 0 allows no hedges; give a share such as 5%%, or write "
                         "'hedge: false'");
    }
    unsigned *uses = arena_allocate(reader->arena, config->pools.count, sizeof *uses);
    if (!uses || reader->problems->has_error)
        return;
    ARRAY_EACH (listener, config->listeners)
        record_uses(config, listener, uses);
    for (size_t i = 0; i < config->pools.count; i++) {
        if (hedge_is_on(&config->pools.items[i].hedge))
            warn_of_useless_hedge(reader, &config->pools.items[i], uses[i]);
    }
}
