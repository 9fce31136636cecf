/* Dry runs: what comes of a request, with no sockets. */
#include <malloc.h>

#include "cli/model/offline_proxy.h"
#include "configs.h"

#define NOON (20000 * DAY + 12 * HOUR)

static struct offline_proxy *open_site(const char *limit)
{
    struct offline_proxy *proxy = offline_proxy_open(
        config_of(
            "listeners:\n"
            "  web:\n"
            "    bind: 127.0.0.1:1\n"
            "    mode: http\n"
            "    routes:\n"
            "      - {name: old, match: {path: /old}, redirect: {scheme: https}}\n"
            "      - {name: limited, match: {path: /limited}, limits: [slow], pool: one}\n"
            "      - {name: moved, match: {path: /moved}, rewrite: /new, pool: one}\n"
            "      - {name: cached, match: {path: /cached}, cache: edge, pool: hashed}\n"
            "      - {name: any, match: {path: /any}, pool: turns}\n"
            "      - {name: canary, match: {path: /split}, split: {one: 1, turns: 9}}\n"
            "      - {name: php, match: {path: /php/**}, pool: php}\n"
            "  db: {bind: 127.0.0.1:2, pool: one, limits: [slow]}\n"
            "limits:\n  slow: %s\n"
            "caches: {edge: {size: 1MiB}}\n"
            "pools:\n"
            "  one: {backends: [127.0.0.1:3]}\n"
            "  turns: {backends: [127.0.0.1:4, 127.0.0.1:5]}\n"
            "  hashed: {balance: jump, hash_key: path, backends: [127.0.0.1:6, 127.0.0.1:7]}\n"
            "  php: {protocol: fastcgi, fastcgi: {root: /srv}, backends: [127.0.0.1:8]}\n",
            limit),
        (struct offline_options){0});
    HOLDS(proxy);
    return proxy;
}

static const struct offline_outcome *send_to(struct offline_proxy *proxy, size_t listener,
                                             const char *target, nanos time)
{
    struct offline_request request = {&offline_proxy_config(proxy)->listeners.items[listener],
                                      .time = time, .method = SLICE("GET"),
                                      .target = slice_of(target), .host = SLICE("shop.example")};
    HOLDS(ip_parse(slice_of("192.0.2.1"), &request.client));
    const struct offline_outcome *outcome = offline_proxy_send(proxy, &request);
    HOLDS(outcome);
    return outcome;
}

static const struct {
    const char *target;
    const char *route;
    unsigned status;
    const char *pool;
    bool has_backend;
    const char *sent;
} outcomes[] = {
    {"/old", "old", 302, NULL, false, ""},
    {"/moved", "moved", 0, "one", true, "/new"},
    {"/cached?a", "cached", 0, "hashed", true, "/cached?a"},
    {"/any", "any", 0, "turns", false, "/any"},
    {"/split", "canary", 0, "turns", false, "/split"},
    {"/php/a.php", "php", 0, "php", true, "/php/a.php"},
    {"/php/a.txt", "php", 404, NULL, false, ""},
    {"/nowhere", "", 404, NULL, false, ""},
    {"/a b", "", 400, NULL, false, ""},
    {"/any HTTP/1.1\r\nX: y", "", 400, NULL, false, ""},
};

TEST_EACH(an_offline_proxy_gives_the_outcome_of_a_request, outcomes)
{
    struct offline_proxy *proxy = open_site("{key: client_ip, rate: 1/m}");
    for (int repeat = 0; repeat < 3; repeat++) {
        const struct offline_outcome *outcome = send_to(proxy, 0, outcomes[_i].target, 0);
        ASSERT_SLICE(outcome->route_name, outcomes[_i].route);
        ck_assert_uint_eq(outcome->status, outcomes[_i].status);
        ck_assert_pstr_eq(outcome->pool ? outcome->pool->config->section.name : NULL,
                          outcomes[_i].pool);
        ck_assert_int_eq(outcome->backend != NULL, outcomes[_i].has_backend);
        ASSERT_SLICE(outcome->target, outcomes[_i].sent);
    }
    offline_proxy_close(proxy);
}

static const struct {
    const char *limit;
    int allowed_at_once;
} limits[] = {
    {"{key: client_ip, rate: 2/m}", 2},
    {"{key: client_ip, rate: 2/m, algorithm: fixed_window}", 2},
    {"{key: client_ip, rate: 2/m, shared: true}\nredis: {address: 127.0.0.1:9}", 2},
    {"{key: client_ip, rate: 2/m, on_excess: queue, max_wait: 61s}", 4},
};

TEST_TIMES(limits_are_counted_by_the_time_of_the_request, 2 * LENGTH_OF(limits))
{
    size_t listener = _i % 2;
    struct offline_proxy *proxy = open_site(limits[_i / 2].limit);
    for (int i = 0; i < 10; i++)
        HOLDS(send_to(proxy, listener, "/limited", 0)->is_forwarded);
    for (int i = 0; i < limits[_i / 2].allowed_at_once; i++)
        HOLDS(send_to(proxy, listener, "/limited", NOON)->is_forwarded);
    const struct offline_outcome *refused = send_to(proxy, listener, "/limited", NOON);
    ck_assert_int_eq(refused->reason, REJECTED_LIMIT);
    ASSERT_SLICE(refused->limit, "slow");
    HOLDS(send_to(proxy, listener, "/limited", NOON + 5 * MINUTE)->is_forwarded);
    offline_proxy_close(proxy);
}

TEST(two_offline_proxies_do_not_grow_with_their_requests)
{
    struct offline_proxy *runs[] = {open_site("{key: client_ip, rate: 1/s, max_in_flight: 1}"),
                                    open_site("{key: client_ip, rate: 1/s}")};
    size_t before = 0;
    for (int round = 0; round < 300; round++) {
        if (round == 50)
            before = mallinfo2().uordblks;
        for (size_t i = 0; i < 2 * LENGTH_OF(outcomes); i++) {
            send_to(runs[i % 2], 0, outcomes[i / 2].target, NOON + round * SECOND);
            send_to(runs[i % 2], i / 2 % 2, "/limited", NOON + round * SECOND);
        }
    }
    ck_assert_uint_le(mallinfo2().uordblks, before + 2048);
    offline_proxy_close(runs[0]);
    offline_proxy_close(runs[1]);
}
