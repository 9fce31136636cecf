#include "daemon/runtime/passthroughs.h"

#include "base/address_index.h"

struct passthrough_search {
    struct generation *generation;
    struct address_index tls_binds;     /* maps the HTTPS listeners' addresses to their frontends */
    const struct frontend **visited_by; /* for each pool, the last TCP frontend that reached it */
};

static void add_passthrough(struct generation *generation, struct frontend *frontend,
                            struct frontend *front)
{
    size_t count = frontend->passthroughs.count;
    if (count > 0 && frontend->passthroughs.items[count - 1] == front)
        return;
    if (!frontend->passthroughs.items)
        frontend->passthroughs.items = arena_allocate(
            &generation->arena, generation->frontends.count, sizeof(struct frontend *));
    if (frontend->passthroughs.items)
        frontend->passthroughs.items[frontend->passthroughs.count++] = front;
}

static void follow_pool(struct passthrough_search *search, struct frontend *front,
                        const struct pool *pool)
{
    const struct pool *pools = search->generation->pools.items;
    for (; pool && search->visited_by[pool - pools] != front; pool = pool->fallback) {
        search->visited_by[pool - pools] = front;
        ARRAY_EACH (backend, pool->backends) {
            struct address_search binds =
                address_index_search(&search->tls_binds, &backend->endpoint->address);
            for (struct frontend *frontend; (frontend = address_search_next(&binds));)
                add_passthrough(search->generation, frontend, front);
        }
    }
}

bool passthroughs_find(struct generation *generation)
{
    struct arena scratch = {0};
    struct passthrough_search search = {
        generation,
        {.arena = &scratch},
        arena_allocate(&scratch, generation->pools.count, sizeof(struct frontend *)),
    };
    ARRAY_EACH (frontend, generation->frontends) {
        if (frontend->config->mode != MODE_HTTP || !frontend->config->tls.server)
            continue;
        ARRAY_EACH (bind, frontend->config->bind)
            address_index_add(&search.tls_binds, &bind->address, frontend);
    }
    ARRAY_EACH (front, generation->frontends) {
        const struct listener_config *config = front->config;
        if (scratch.failed || search.tls_binds.count == 0 || config->mode != MODE_TCP ||
            config->tls.server || config->routes.count == 0)
            continue;
        follow_pool(&search, front, front->default_route.pool);
        for (size_t i = 0; i < config->routes.count; i++)
            follow_pool(&search, front, front->routes[i].pool);
    }
    bool ok = !scratch.failed && !generation->arena.failed;
    arena_free(&scratch);
    return ok;
}
