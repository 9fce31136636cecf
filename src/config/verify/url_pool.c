#include "config/verify/url_pool.h"

#include "config/schema/schema.h"

#define CONNECT_TIMEOUT (3 * SECOND)

/* Servers commonly close an idle connection after 5 seconds, and a POST must not cross that. */
#define IDLE_TIMEOUT (2 * SECOND)

/* A fetch has its own time limit, and its owner decides when to try again. So the pool never takes
 * an address out, and only goes on to the next one if it cannot connect. */
static void configure_pool(struct reader *reader, struct pool_config *pool)
{
    read_section(reader, &pool_section, NULL, pool);
    pool->retries = MAX_RETRIES;
    pool->overload = OVERLOAD_OFF;
    pool->passive_health.fall = 0;
    pool->passive_health.outlier_ratio = 0;
    pool->max_idle = 1;
    pool->timeouts.connect = CONNECT_TIMEOUT;
    pool->timeouts.response = pool->timeouts.stream = FOREVER;
    pool->timeouts.idle = IDLE_TIMEOUT;
}

void add_url_pool(struct reader *reader, struct config *config, const char *name,
                  struct url_config *url, const struct pem_file *ca)
{
    if (!url->text)
        return;
    if (ca->path && !url->is_secure)
        report_warning(reader->problems, ca->node->position,
                       "ca has no effect, since %s is not an https URL; remove it", name);

    struct url_pool_config *added = arena_allocate(reader->arena, 1, sizeof *added);
    struct backend_config *server = arena_allocate(reader->arena, 1, sizeof *server);
    url->pool = arena_copy(reader->arena, slice_of(name));
    if (reader->arena->failed)
        return;
    *server = (struct backend_config){
        .section.name = url->authority.data, .address = url->address, .weight = 1};

    struct pool_config *pool = &added->pool;
    configure_pool(reader, pool);
    pool->section.name = url->pool;
    pool->backends.items = server;
    pool->backends.count = 1;
    if (url->is_secure && reader->purpose == CONFIG_TO_SERVE) {
        pool->tls.section.node = url->node ? url->node : config->section.node;
        pool->tls.ca = *ca;
        pool->tls.client = reader->hooks->set_up_tls_client(reader, &pool->tls);
    }
    added->url = url;
    added->next = config->url_pools;
    config->url_pools = added;
}
