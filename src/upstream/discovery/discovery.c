#include "upstream/discovery/discovery.h"

#include "config/url_config.h"
#include "upstream/discovery/lookup.h"

#include <ares.h>
#include <poll.h>
#include <stdlib.h>

#define MAX_CONCURRENT_LOOKUPS 32
#define QUERY_TIMEOUT_MS 700
#define TRIES 2
#define MAX_TIME_PER_TURN (20 * MILLISECOND) /* each lookup first reads /etc/hosts */
#define POLL_INTERVAL (5 * MILLISECOND)      /* while an answer is awaited, which is seldom */

#define NAME_AT(node) CONTAINER_OF(node, struct dns_name, link)

static bool set_servers(ares_channel channel, const struct dns_config *config)
{
    struct text list = {0};
    ARRAY_EACH (server, config->servers)
        text_printf(&list, "%s%s", list.length > 0 ? "," : "",
                    address_format(&server->address).string);
    bool ok = !list.failed &&
              (list.length == 0 || ares_set_servers_ports_csv(channel, list.data) == ARES_SUCCESS);
    text_free(&list);
    return ok;
}

static void close_channel(struct discovery *discovery)
{
    if (!discovery->channel)
        return;
    ares_destroy(discovery->channel);
    search_list_free(&discovery->search_list);
}

/* Opens a new c-ares channel, which reads resolv.conf again. Lookups in progress on the old channel
 * start over. */
static bool open_channel(struct discovery *discovery, const struct dns_config *config)
{
    struct ares_options options = {.timeout = QUERY_TIMEOUT_MS, .tries = TRIES};
    int mask = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES;
#ifdef ARES_OPT_QUERY_CACHE
    mask |= ARES_OPT_QUERY_CACHE; /* a TTL of 0 turns off the cache, which would defeat max_ttl */
#endif
    ares_channel channel;
    if (ares_init_options(&channel, &options, mask) != ARES_SUCCESS)
        return false;
    struct search_list search_list = {0};
    if (!set_servers(channel, config) || !search_list_load(&search_list)) {
        search_list_free(&search_list);
        ares_destroy(channel);
        return false;
    }
    close_channel(discovery);
    discovery->channel = channel;
    discovery->search_list = search_list;
    return true;
}

static bool want_names_of_urls(struct discovery *discovery, const struct config *config)
{
    for (const struct url_pool_config *pool = config->url_pools; pool; pool = pool->next) {
        if (!pool->url->address.host)
            continue;
        struct dns_name *name = discovery_want(discovery, pool->url->address.host);
        if (!name)
            return false;
        name->is_awaited = false;
    }
    return true;
}

bool discovery_want_names(struct discovery *discovery, const struct config *config)
{
    LIST_EACH (node, &discovery->names)
        NAME_AT(node)->is_wanted = NAME_AT(node)->must_be_single = false;
    bool ok = want_names_of_urls(discovery, config); /* first, since a backend may await one too */
    ARRAY_EACH (pool, config->pools) {
        ARRAY_EACH (backend, pool->backends) {
            struct dns_name *name =
                backend->address.host ? discovery_want(discovery, backend->address.host) : NULL;
            ok &= name || !backend->address.host;
            if (name)
                name->must_be_single |= pool_needs_one_address(pool);
            for (size_t i = 0; name && name->is_service && i < name->records.count; i++)
                ok &= discovery_want(discovery, name->records.items[i].target) != NULL;
        }
        ARRAY_EACH (sentinel, pool->health.sentinels)
            ok &= !sentinel->host || discovery_want(discovery, sentinel->host);
    }
    if (config->redis.address.host && config_uses_redis(config))
        ok &= discovery_want(discovery, config->redis.address.host) != NULL;
    if (config->tracing.otlp.address.host)
        ok &= discovery_want(discovery, config->tracing.otlp.address.host) != NULL;
    return ok;
}

void discovery_init(struct discovery *discovery)
{
    *discovery = (struct discovery){0};
    list_init(&discovery->names);
}

bool discovery_configure(struct discovery *discovery, const struct config *config)
{
    discovery->min_ttl = config->dns.min_ttl;
    discovery->max_ttl = MAX(config->dns.min_ttl, config->dns.max_ttl);
    discovery->hold = config->dns.hold;
    LIST_EACH (node, &discovery->names)
        NAME_AT(node)->due_at = 0;
    return discovery_want_names(discovery, config) &&
           (list_is_empty(&discovery->names) || open_channel(discovery, &config->dns));
}

void discovery_finish(struct discovery *discovery)
{
    close_channel(discovery);
    discovery_want_names(discovery, &(struct config){0});
    discovery_sweep(discovery);
    table_free(&discovery->by_text);
}

static void poll_servers(struct discovery *discovery, int milliseconds)
{
    ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
    struct pollfd polls[ARES_GETSOCK_MAXNUM];
    unsigned wants = ares_getsock(discovery->channel, sockets, ARES_GETSOCK_MAXNUM);
    size_t count = 0;
    for (unsigned i = 0; i < ARES_GETSOCK_MAXNUM; i++) {
        short events =
            (wants >> i & 1 ? POLLIN : 0) | (wants >> (i + ARES_GETSOCK_MAXNUM) & 1 ? POLLOUT : 0);
        if (events != 0)
            polls[count++] = (struct pollfd){sockets[i], events, 0};
    }
    if (poll(polls, count, milliseconds) < 0)
        count = 0;
    for (const struct pollfd *each = polls; each < polls + count; each++)
        ares_process_fd(discovery->channel, each->revents & ~POLLOUT ? each->fd : ARES_SOCKET_BAD,
                        each->revents & POLLOUT ? each->fd : ARES_SOCKET_BAD);
    ares_process_fd(discovery->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD); /* handles timeouts */
}

/* Starts the lookups that are due, with names that have no answer yet first. Returns when the next
 * lookup is due. */
static nanos begin_lookups(struct discovery *discovery, bool only_awaited)
{
    nanos now = clock_now();
    nanos next = FOREVER;
    for (int is_settled = 0; is_settled < 2; is_settled++) {
        for (struct list *node = discovery->names.next; node != &discovery->names;
             node = node->next) {
            struct dns_name *name = NAME_AT(node);
            if (!name->is_wanted || name->is_settled != is_settled ||
                (only_awaited && !name->is_awaited))
                continue;
            if (name->lookup.queries == 0 && name->due_at <= now &&
                discovery->lookups < MAX_CONCURRENT_LOOKUPS &&
                clock_now() - now < MAX_TIME_PER_TURN)
                lookup_begin(name);
            next = MIN(next, name->due_at);
        }
    }
    return next;
}

nanos discovery_advance(struct discovery *discovery)
{
    if (!discovery->channel)
        return FOREVER;
    poll_servers(discovery, 0);
    nanos next = begin_lookups(discovery, false);
    return discovery->lookups > 0 ? POLL_INTERVAL : next == FOREVER ? FOREVER : next - clock_now();
}

bool discovery_is_settled(const struct discovery *discovery)
{
    LIST_EACH (node, &discovery->names) {
        if (NAME_AT(node)->is_wanted && NAME_AT(node)->is_awaited && !NAME_AT(node)->is_settled)
            return false;
    }
    return true;
}

void discovery_settle(struct discovery *discovery)
{
    nanos deadline = clock_now() + DISCOVERY_SETTLE_TIMEOUT;
    while (discovery->channel && !discovery_is_settled(discovery) && clock_now() < deadline) {
        begin_lookups(discovery, true);
        if (discovery->lookups > 0)
            poll_servers(discovery, 20);
    }
}

void discovery_restore_record(struct discovery *discovery, const char *text,
                              struct dns_record record)
{
    struct dns_name *name = discovery_want(discovery, text);
    if (name && name->is_service == (record.target != NULL))
        name->is_settled = records_add(&name->records, record);
}

bool discovery_check_pickers(const struct discovery *discovery, const struct config *config,
                             struct text *errors)
{
    size_t length_before = errors->length;
    ARRAY_EACH (pool, config->pools) {
        ARRAY_EACH (backend, pool->backends) {
            const char *host = pool_needs_one_address(pool) ? backend->address.host : NULL;
            const struct dns_name *name = host ? discovery_find(discovery, host) : NULL;
            if (name && (name->records.count > 0 ? !records_are_one_machine(&name->records)
                                                 : name->is_ambiguous))
                text_printf(errors,
                            "pool '%s': %s has several addresses in no fixed order, and %s needs "
                            "one; list them, or use ketama or rendezvous\n",
                            pool->section.name, host, pool->balance->name);
        }
    }
    return errors->length == length_before;
}
