#include "io/tls/setup/watch.h"

#include <stdlib.h>

#include "io/tls/setup/certificates.h"
#include "io/tls/setup/watched_certificates.h"
#include "io/tls/setup/watched_trust.h"

#define SETTLE_TIME (SECOND / 2)
#define MIN_INTERVAL SECOND
#define MAX_INTERVAL (5 * SECOND)
#define MIN_RETRY_INTERVAL (2 * SECOND)
#define MAX_RETRY_INTERVAL MINUTE

/* With thousands of files, looks are spaced out to take about 1% of a core. */
#define INTERVAL_PER_COST 100

/* A listener, or a client of backends that has a certificate. */
struct owner {
    const char *name;
    const struct tls_server *server;
    const struct tls_client *client;
    ARRAY_OF(struct watched_item) items;
    struct watched_trust trust;
    bool is_behind; /* what has been read is not in use yet */
};

struct tls_watch {
    struct arena arena;
    ARRAY_OF(struct owner) owners;
    nanos retry_at; /* 0 before the first look */
    struct watch_pass pass;
};

static struct owner *add_owner(struct tls_watch *watch, const char *kind, const char *name,
                               const struct certificate_config *written, size_t count)
{
    struct owner *owner = &watch->owners.items[watch->owners.count++];
    owner->name = ARENA_JOIN(&watch->arena, slice_of(kind), slice_of(name)).data;
    if (!ARENA_ARRAY(&watch->arena, owner->items, count))
        return NULL;
    for (size_t i = 0; i < count; i++)
        watched_item_init(&owner->items.items[owner->items.count++], &written[i]);
    return owner;
}

static void add_listener(struct tls_watch *watch, const struct listener_config *listener)
{
    const struct listener_tls *tls = &listener->tls;
    struct owner *owner = tls->written.count > 0 || tls->client_ca.path
                              ? add_owner(watch, "listener ", listener->section.name,
                                          tls->written.items, tls->written.count)
                              : NULL;
    if (!owner)
        return;
    owner->server = tls->server;
    watched_trust_init(&owner->trust, tls);
    ARRAY_EACH (loaded, tls->certificates)
        watch->arena.failed |= !watched_item_add(&owner->items.items[loaded->item], loaded);
}

static void add_client(struct tls_watch *watch, const char *kind, const char *name,
                       const struct backend_tls *tls)
{
    struct owner *owner = tls->own.credential ? add_owner(watch, kind, name, &tls->own, 1) : NULL;
    if (!owner)
        return;
    owner->client = tls->client;
    watch->arena.failed |= !watched_item_add(owner->items.items, &tls->own);
}

struct tls_watch *tls_watch_create(const struct config *config)
{
    struct tls_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    size_t most = config->listeners.count + 1;
    ARRAY_EACH (pool, config->pools)
        most += (pool->tls.own.credential != NULL) + (pool->health.tls.own.credential != NULL);
    if (ARENA_ARRAY(&watch->arena, watch->owners, most)) {
        ARRAY_EACH (listener, config->listeners)
            add_listener(watch, listener);
        ARRAY_EACH (pool, config->pools) {
            add_client(watch, "pool ", pool->section.name, &pool->tls);
            add_client(watch, "the health checks of pool ", pool->section.name, &pool->health.tls);
        }
        add_client(watch, "tracing", "", &config->tracing.tls);
    }
    if (!watch->arena.failed)
        return watch;
    tls_watch_free(watch);
    return NULL;
}

bool tls_watch_has_files(const struct tls_watch *watch)
{
    return watch->owners.count > 0;
}

static bool renew_server(struct owner *owner, struct watch_pass *pass)
{
    size_t most = 0;
    ARRAY_EACH (item, owner->items)
        most += item->by_path.count;
    ARRAY_OF(struct certificate_config) all;
    if (!ARENA_ARRAY(&pass->arena, all, most))
        return false;
    ARRAY_EACH (item, owner->items) {
        LIST_EACH (node, &item->certificates) {
            struct watched_certificate *each = WATCHED_CERTIFICATE_AT(node);
            if (each->credential.leaf)
                all.items[all.count++] = (struct certificate_config){
                    .cert = {each->path, .node = &pass->node},
                    .credential = &each->credential,
                    .expires_at = credential_valid_until(&each->credential),
                    .is_valid = each->is_valid,
                    .item = item - owner->items.items,
                };
        }
    }
    struct server_context *context = build_context(&pass->reader, &owner->server->options,
                                                   &owner->trust.trust, all.items, all.count);
    if (!context)
        return false;
    tls_server_switch(owner->server, context);
    ARRAY_EACH (each, all)
        CONTAINER_OF(each->credential, struct watched_certificate, credential)->is_replaced =
            each->is_replaced;
    return true;
}

static bool renew_client(const struct owner *owner)
{
    const struct list *only = owner->items.items->certificates.next;
    return tls_client_renew(owner->client, &WATCHED_CERTIFICATE_AT(only)->credential);
}

static void look_at_owner(struct owner *owner, struct watch_pass *pass)
{
    pass->owner = owner->name;
    pass->ciphers = owner->server ? owner->server->options.ciphers : NULL;
    pass->has_denied_file = false;
    ARRAY_EACH (item, owner->items)
        owner->is_behind |= watched_item_look(item, pass);
    owner->is_behind |= watched_trust_look(&owner->trust, pass);
    if (!owner->is_behind)
        return;
    if (!(owner->server ? renew_server(owner, pass) : renew_client(owner))) {
        const char *error = watch_pass_take_error(pass);
        log_error("%s: cannot take up a renewed file yet: %s", owner->name,
                  error ? error : "out of memory");
        return;
    }
    owner->is_behind = false;
    pass->has_news = true;
    ARRAY_EACH (item, owner->items)
        watched_item_announce(item, pass);
    watched_trust_announce(&owner->trust, pass);
}

struct watch_result tls_watch_look(struct tls_watch *watch)
{
    static const struct source no_source = {.path = ""};
    nanos started_at = clock_now();
    struct watch_pass *pass = &watch->pass;
    *pass = (struct watch_pass){
        .problems.source = &no_source,
        .reader = {&pass->arena, &pass->problems, .purpose = CONFIG_TO_SERVE},
        .node.text = "",
        .is_first = watch->retry_at == 0,
        .retries = started_at >= watch->retry_at,
    };
    ARRAY_EACH (owner, watch->owners) {
        look_at_owner(owner, pass);
        arena_free(&pass->arena);
    }
    nanos spacing = (clock_now() - started_at) * INTERVAL_PER_COST;
    if (pass->retries)
        watch->retry_at = started_at + MIN(MAX(spacing, MIN_RETRY_INTERVAL), MAX_RETRY_INTERVAL);
    nanos interval = MIN(MAX(spacing, MIN_INTERVAL), MAX_INTERVAL);
    return (struct watch_result){pass->is_settling || pass->has_news ? SETTLE_TIME : interval,
                                 pass->has_news};
}

void tls_watch_visit(const struct tls_watch *watch, watched_visitor *visit, void *context)
{
    ARRAY_EACH (owner, watch->owners) {
        ARRAY_EACH (item, owner->items)
            watched_item_visit(item, visit, context);
        watched_trust_visit(&owner->trust, visit, context);
    }
}

void tls_watch_free(struct tls_watch *watch)
{
    if (!watch)
        return;
    ARRAY_EACH (owner, watch->owners) {
        ARRAY_EACH (item, owner->items)
            watched_item_finish(item);
        watched_trust_finish(&owner->trust);
    }
    arena_free(&watch->arena);
    free(watch);
}
