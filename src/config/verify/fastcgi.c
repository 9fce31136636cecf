/* Checks that FastCGI is configured whole, and only where it can be spoken. */
#include "config/verify/verify.h"

static void verify_pool_keys(struct reader *reader, struct pool_config *pool)
{
    bool is_fastcgi = pool->protocol == PROTOCOL_FASTCGI;
    if (is_fastcgi && !is_key_set(&pool->section, "fastcgi"))
        report_error(reader->problems, position_of(&pool->section, "protocol"),
                     "a FastCGI backend must be told where its scripts are; add 'fastcgi: {root: "
                     "/var/www}'");
    if (pool->health.protocol == PROTOCOL_FASTCGI)
        pool->health.fastcgi = &pool->fastcgi;
    if (is_fastcgi || reader->problems->has_error)
        return;
    refuse_if_set(reader, &pool->section, "fastcgi",
                  "belongs to FastCGI pools, and this is not one; add 'protocol: fastcgi'");
    if (pool->health.protocol == PROTOCOL_FASTCGI)
        report_error(reader->problems, position_of(&pool->health.section, "protocol"),
                     "only a FastCGI pool can be checked in FastCGI; remove this, or add "
                     "'protocol: fastcgi' to the pool");
}

/* A TCP client could send any variables, and so have PHP run code of its own. */
static void refuse_for_tcp(struct reader *reader, const struct config *config,
                           const struct reference *used)
{
    for (const struct reference *next = used; next->name;) {
        const struct pool_config *pool = &config->pools.items[next->index];
        if (pool->protocol == PROTOCOL_FASTCGI) {
            report_error(reader->problems, used->node->position,
                         "pool '%s' turns HTTP into FastCGI, and this is a TCP listener; add "
                         "'mode: http'",
                         pool->section.name);
            return;
        }
        next = &pool->fallback_pool;
    }
}

void verify_fastcgi(struct reader *reader, struct config *config)
{
    bool has_fastcgi = false;
    ARRAY_EACH (pool, config->pools) {
        verify_pool_keys(reader, pool);
        has_fastcgi |= pool->protocol == PROTOCOL_FASTCGI;
    }
    if (!has_fastcgi || reader->problems->has_error)
        return;
    ARRAY_EACH (listener, config->listeners) {
        if (listener->mode != MODE_TCP)
            continue;
        refuse_for_tcp(reader, config, &listener->pool);
        ARRAY_EACH (route, listener->routes) {
            refuse_for_tcp(reader, config, &route->pool);
            ARRAY_EACH (entry, route->split)
                refuse_for_tcp(reader, config, &entry->pool);
        }
    }
}
