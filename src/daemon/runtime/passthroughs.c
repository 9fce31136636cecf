#include "daemon/runtime/passthroughs.h"

static bool pool_leads_to(const struct pool *pool, const struct listener_config *listener)
{
    for (; pool; pool = pool->fallback) {
        ARRAY_EACH (backend, pool->backends) {
            ARRAY_EACH (bind, listener->bind) {
                if (address_overlaps(&backend->endpoint->address, &bind->address))
                    return true;
            }
        }
    }
    return false;
}

static bool passes_tls_to(const struct frontend *front, const struct listener_config *listener)
{
    const struct listener_config *config = front->config;
    if (config->mode != MODE_TCP || config->tls.server || config->routes.count == 0)
        return false;
    bool leads_there = pool_leads_to(front->default_route.pool, listener);
    for (size_t i = 0; i < config->routes.count && !leads_there; i++)
        leads_there = pool_leads_to(front->routes[i].pool, listener);
    return leads_there;
}

bool passthroughs_find(struct generation *generation)
{
    ARRAY_EACH (frontend, generation->frontends) {
        if (frontend->config->mode != MODE_HTTP || !frontend->config->tls.server)
            continue;
        ARRAY_EACH (front, generation->frontends) {
            if (!passes_tls_to(front, frontend->config))
                continue;
            if (!frontend->passthroughs.items)
                frontend->passthroughs.items = arena_allocate(
                    &generation->arena, generation->frontends.count, sizeof(struct frontend *));
            if (!frontend->passthroughs.items)
                return false;
            frontend->passthroughs.items[frontend->passthroughs.count++] = front;
        }
    }
    return true;
}
