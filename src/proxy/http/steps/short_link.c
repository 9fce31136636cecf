/* Redirects a request for a short link's code. An unknown code goes on to the route's handler. */
#include "proxy/http/local_response.h"
#include "proxy/http/pipeline.h"
#include "route/path.h"
#include "shortlink/table.h"

struct short_links {
    struct link_table *table;
    unsigned status;
    const struct prefix_config *prefix; /* or NULL */
    bool is_rewritten;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct reference *named = &builder->config->links;
    struct short_links *links = named->name ? arena_take(builder->arena, sizeof *links) : NULL;
    if (!links)
        return NULL;
    *links = (struct short_links){builder->generation->link_tables[named->index],
                                  builder->generation->config->links.items[named->index].status,
                                  builder_copy_prefix(builder), builder->config->rewrite != NULL};
    record_hold_in(&links->table->record, builder->arena);
    return links;
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct short_links *links = config;
    const struct prefix_config *prefix = links->prefix;
    struct arena *arena = exchange_arena(exchange);
    struct slice path = exchange_request(exchange)->path;
    if (links->is_rewritten && path.length > 0)
        path = key_normalise(KEY_PATH, exchange_message(exchange)->head.target, arena);
    if (prefix && path.length > 0)
        path = path_normalise(path_replace_prefix(path, prefix->from, prefix->to, arena), arena);

    struct slice url =
        link_table_lookup(links->table, path, exchange_worker(exchange)->index, arena);
    return url.length > 0 ? local_response_redirect(exchange, links->status, url) : STAGE_NEXT;
}

const struct stage_kind short_link_step = {
    .name = "short_link",
    .compile = compile,
    .run = run,
};
