#include "limit/eviction.h"

#include <stdio.h>

#include "base/random.h"
#include "limit/client_counts.h"
#include "limit/client_key.h"
#include "limit/conn_cap.h"
#include "unit.h"

#define LONG_AGO MINUTE
#define JUST_NOW MILLISECOND

static struct eviction_candidate candidates[1000];
static size_t count;
static size_t chosen;

static struct ip ip(const char *text)
{
    struct ip parsed;
    HOLDS(ip_parse(slice_of(text), &parsed));
    return parsed;
}

/* Each of the connections has waited a little less than the one before. */
static void add(const char *client, size_t connections, enum waiting_for waiting_for, nanos waited)
{
    for (size_t i = 0; i < connections; i++, count++)
        candidates[count] = (struct eviction_candidate){ip(client), waited + connections - 1 - i,
                                                        waiting_for, .id = count};
}

static void add_from_many(size_t clients, enum waiting_for waiting_for, nanos waited)
{
    for (size_t i = 0; i < clients; i++) {
        char client[32];
        snprintf(client, sizeof client, "10.9.%zu.%zu", i / 256, i % 256);
        add(client, 1, waiting_for, waited);
    }
}

/* Chooses, and leaves the list empty for the next case. */
static void choose(size_t wanted)
{
    chosen = eviction_choose(candidates, count, wanted);
    count = 0;
}

static size_t verdicts(const char *client, enum eviction_verdict verdict)
{
    struct ip address = ip(client);
    size_t found = 0;
    for (size_t i = 0; i < chosen; i++)
        found += candidates[i].verdict == verdict &&
                 client_key_of(&candidates[i].client) == client_key_of(&address);
    return found;
}

#define ASSERT_CLOSED(client, expected) \
    ck_assert_uint_eq(verdicts(client, EVICTION_CLOSE_NOW), expected)

TEST(the_largest_clients_are_levelled_down)
{
    add("10.0.0.1", 60, WAITING_FOR_LATER_REQUEST, HOUR);
    add("10.0.0.2", 100, WAITING_FOR_LATER_REQUEST, SECOND);
    add("10.0.0.3", 51, WAITING_FOR_LATER_REQUEST, DAY);
    choose(50);
    ASSERT_CLOSED("10.0.0.1", 5);
    ASSERT_CLOSED("10.0.0.2", 45);
    ASSERT_CLOSED("10.0.0.3", 0);
}

TEST(a_client_loses_the_connection_that_has_waited_longest)
{
    add("10.0.0.1", 5, WAITING_FOR_LATER_REQUEST, SECOND);
    add("10.0.0.1", 1, WAITING_FOR_LATER_REQUEST, LONG_AGO);
    choose(1);
    ck_assert_uint_eq(chosen, 1);
    ck_assert_uint_eq(candidates[0].id, 5);
}

TEST(an_ipv6_network_is_one_client)
{
    add("2001:db8:0:1::1", 1, WAITING_FOR_LATER_REQUEST, SECOND);
    add("2001:db8:0:1:ffff::2", 1, WAITING_FOR_LATER_REQUEST, SECOND);
    add("2001:db8:0:2::1", 1, WAITING_FOR_LATER_REQUEST, HOUR);
    choose(1);
    ASSERT_CLOSED("2001:db8:0:1::", 1);
}

static const struct {
    enum waiting_for waiting_for;
    nanos grace;
} graces[] = {
    {WAITING_FOR_HANDSHAKE, EVICTION_GRACE},   {WAITING_FOR_FIRST_HEAD, EVICTION_GRACE},
    {WAITING_FOR_LATER_HEAD, EVICTION_GRACE},  {WAITING_FOR_LATER_REQUEST, EVICTION_GRACE},
    {WAITING_FOR_CLOSE, EVICTION_SHORT_GRACE}, {WAITING_FOR_SECOND_REQUEST, EVICTION_SHORT_GRACE},
};

TEST_EACH(a_connection_is_closed_only_after_its_grace_period, graces)
{
    add("10.0.0.1", 1, graces[_i].waiting_for, graces[_i].grace - 1);
    choose(1);
    ASSERT_CLOSED("10.0.0.1", 0);
    add("10.0.0.1", 1, graces[_i].waiting_for, graces[_i].grace);
    choose(1);
    ASSERT_CLOSED("10.0.0.1", 1);
}

TEST(a_small_client_is_spared_while_a_flood_is_in_its_grace_period)
{
    add("10.0.0.1", 100, WAITING_FOR_FIRST_HEAD, JUST_NOW);
    add("10.0.0.2", 3, WAITING_FOR_LATER_REQUEST, LONG_AGO);
    choose(500);
    ck_assert_uint_eq(chosen, 0);
}

TEST(a_small_client_is_spared_however_much_room_a_flood_asks_for)
{
    add("10.0.0.1", 19, WAITING_FOR_FIRST_HEAD, SECOND);
    add("10.0.0.2", 1, WAITING_FOR_HANDSHAKE, 5 * SECOND);
    choose(500);
    ASSERT_CLOSED("10.0.0.1", 19);
    ASSERT_CLOSED("10.0.0.2", 0);
}

TEST(a_busy_office_does_not_hold_up_the_eviction_of_a_crowd_of_idle_clients)
{
    add("10.0.0.1", 50, WAITING_FOR_HANDSHAKE, JUST_NOW);
    add_from_many(400, WAITING_FOR_LATER_REQUEST, LONG_AGO);
    choose(30);
    ck_assert_uint_eq(chosen, 30);
    ASSERT_CLOSED("10.0.0.1", 0);
}

TEST(a_user_who_shares_the_address_of_a_flood_keeps_an_idle_connection)
{
    add("10.0.0.1", 1, WAITING_FOR_LATER_REQUEST, LONG_AGO);
    add("10.0.0.1", 50, WAITING_FOR_FIRST_HEAD, SECOND);
    choose(500);
    ck_assert_uint_eq(chosen, 50);
    for (size_t i = 0; i < chosen; i++)
        ck_assert_uint_ne(candidates[i].id, 0);
}

TEST(idle_connections_go_before_the_handshakes_of_a_slow_browser)
{
    add("10.0.0.1", 6, WAITING_FOR_HANDSHAKE, SECOND);
    add_from_many(100, WAITING_FOR_LATER_REQUEST, SECOND / 2);
    choose(100);
    ck_assert_uint_eq(chosen, 100);
    ASSERT_CLOSED("10.0.0.1", 0);
}

TEST(queued_handshakes_give_way_only_if_their_client_stalls_others)
{
    add("10.0.0.1", 100, WAITING_FOR_CPU, LONG_AGO);
    choose(10);
    ck_assert_uint_eq(chosen, 0);
    add("10.0.0.1", 100, WAITING_FOR_CPU, LONG_AGO);
    add("10.0.0.1", 1, WAITING_FOR_HANDSHAKE, SECOND);
    choose(10);
    ASSERT_CLOSED("10.0.0.1", 10);
}

TEST(connections_that_are_never_idle_for_long_lose_keep_alive)
{
    add("10.0.0.1", 50, WAITING_FOR_LATER_REQUEST, JUST_NOW);
    add("10.0.0.2", 2, WAITING_FOR_LATER_REQUEST, JUST_NOW);
    choose(10);
    ck_assert_uint_eq(verdicts("10.0.0.1", EVICTION_CLOSE_AFTER_RESPONSE), 10);

    add("10.0.0.1", 50, WAITING_FOR_RESPONSE, JUST_NOW);
    add("10.0.0.2", 6, WAITING_FOR_RESPONSE, JUST_NOW);
    choose(100);
    ck_assert_uint_eq(verdicts("10.0.0.1", EVICTION_CLOSE_AFTER_RESPONSE), 50);
    ck_assert_uint_eq(chosen, 50);
}

TEST(a_flood_costs_a_busy_client_no_keep_alive)
{
    add("10.0.0.1", 100, WAITING_FOR_FIRST_HEAD, JUST_NOW);
    add("10.0.0.2", 50, WAITING_FOR_RESPONSE, JUST_NOW);
    choose(500);
    ck_assert_uint_eq(chosen, 0);
}

TEST(a_client_that_only_waits_for_itself_loses_no_connection_that_it_uses)
{
    struct ip crowd = ip("10.0.0.1");
    add("10.0.0.1", 20, WAITING_FOR_SECOND_REQUEST, SECOND);
    add("10.0.0.1", 20, WAITING_FOR_LATER_REQUEST, SECOND);
    add("10.0.0.1", 10, WAITING_FOR_HANDSHAKE, SECOND);
    add("10.0.0.1", 10, WAITING_FOR_CPU, LONG_AGO);
    add("10.0.0.1", 100, WAITING_FOR_RESPONSE, JUST_NOW);
    add("10.0.0.1", 3, WAITING_FOR_FIRST_HEAD, EVICTION_LONG_GRACE);
    eviction_mark_uncontested(candidates, count, &crowd);
    choose(500);
    ck_assert_uint_eq(chosen, 3);
    for (size_t i = 0; i < chosen; i++)
        ck_assert_int_eq(candidates[i].waiting_for, WAITING_FOR_FIRST_HEAD);
}

TEST_TIMES(any_mix_keeps_the_rules, 200)
{
    static const char *const clients[] = {"10.0.0.1", "10.0.0.2", "10.0.0.3", "2001:db8::1", "::"};
    struct random random = {_i};
    size_t total = random_below(&random, 300);
    while (count < total)
        add(clients[random_below(&random, 1 + random_below(&random, LENGTH_OF(clients)))], 1,
            WAITING_FOR_CPU + random_below(&random, WAITING_FOR_RESPONSE),
            random_below(&random, 3000) * MILLISECOND);
    size_t wanted = random_below(&random, 100);
    choose(wanted);
    HOLDS(chosen <= wanted);
    bool is_seen[300] = {0};
    for (size_t i = 0; i < total; i++) {
        const struct eviction_candidate *each = &candidates[i];
        HOLDS(!is_seen[each->id]);
        is_seen[each->id] = true;
        HOLDS((each->verdict != EVICTION_KEEP) == (i < chosen));
        HOLDS(each->verdict != EVICTION_CLOSE_NOW ||
              (each->waiting_for != WAITING_FOR_RESPONSE && each->waited >= EVICTION_SHORT_GRACE));
    }
}

/* 600 silent connections share 418 slots and a backlog, and reconnect as soon as they are closed.
 * A newcomer joins the backlog, and sends its request after a delay. */
TEST_TIMES(a_flood_that_reconnects_neither_shuts_out_nor_evicts_a_newcomer, 10)
{
    enum {
        SLOTS = 418,
        ALL = 601,
        NEWCOMER = ALL - 1
    };
    struct random random = {_i};
    bool shares_address = _i % 2;
    nanos arrives_at = SECOND + random_below(&random, 1000) * MILLISECOND;
    nanos delay = random_below(&random, shares_address ? 490 : 3000) * MILLISECOND;
    nanos connected_at[ALL];
    bool is_accepted[ALL] = {0};
    for (size_t i = 0; i < ALL; i++)
        connected_at[i] =
            i == NEWCOMER ? arrives_at : (nanos)random_below(&random, 50 * MILLISECOND);
    for (nanos now = 0; now < arrives_at + delay || !is_accepted[NEWCOMER];
         now += 10 * MILLISECOND) {
        HOLDS(is_accepted[NEWCOMER] || now < arrives_at + EVICTION_GRACE + 50 * MILLISECOND);
        size_t backlog = 0;
        for (size_t i = 0; i < ALL; i++) {
            backlog += !is_accepted[i] && connected_at[i] <= now;
            if (!is_accepted[i])
                continue;
            add(i == NEWCOMER && !shares_address ? "10.0.0.2" : "10.0.0.1", 1,
                WAITING_FOR_FIRST_HEAD, now - connected_at[i]);
            candidates[count - 1].id = i;
        }
        size_t room = SLOTS - count;
        choose(backlog - MIN(backlog, room));
        for (size_t i = 0; i < chosen; i++) {
            HOLDS(candidates[i].id != NEWCOMER);
            is_accepted[candidates[i].id] = false;
            connected_at[candidates[i].id] = now;
        }
        for (room = MIN(backlog, room + chosen); room > 0; room--) {
            size_t first = ALL;
            for (size_t i = 0; i < ALL; i++) {
                if (!is_accepted[i] && (first == ALL || connected_at[i] < connected_at[first]))
                    first = i;
            }
            is_accepted[first] = true;
        }
    }
}

TEST(a_client_holds_its_limit_and_as_many_again_may_wait)
{
    static const enum client_slot expected[] = {CLIENT_SLOT_HELD, CLIENT_SLOT_HELD,
                                                CLIENT_SLOT_AWAITED, CLIENT_SLOT_AWAITED,
                                                CLIENT_SLOT_NONE};
    struct client_counts counts;
    enum client_slot slots[LENGTH_OF(expected)] = {0};
    client_counts_init(&counts, 1);
    for (size_t i = 0; i < LENGTH_OF(slots); i++) {
        ck_assert(client_counts_acquire(&counts, 7, 2, &slots[i]));
        ck_assert_int_eq(slots[i], expected[i]);
    }
    client_counts_release(&counts, 7, slots[0]);
    ck_assert(client_counts_acquire(&counts, 7, 2, &slots[3]));
    ck_assert_int_eq(slots[3], CLIENT_SLOT_HELD);
    ck_assert(client_counts_acquire(&counts, 7, 2, &slots[2]));
    ck_assert_int_eq(slots[2], CLIENT_SLOT_AWAITED);
    for (size_t i = 1; i < LENGTH_OF(slots); i++)
        client_counts_release(&counts, 7, slots[i]);
    for (size_t i = 0; i < CLIENT_COUNT_SHARDS; i++)
        ck_assert_uint_eq(counts.shards[i].by_hash.count, 0);
    client_counts_finish(&counts);
}

static unsigned borrowed;

static unsigned lend_three(struct conn_cap *cap UNUSED)
{
    return 3;
}

static void count_borrowed(struct conn_cap *cap UNUSED)
{
    borrowed++;
}

TEST(a_full_cap_lends_only_what_idle_clients_have_set_aside)
{
    struct conn_cap cap = {
        .active = 9, .max = 10, .count_lendable = lend_three, .on_borrow = count_borrowed};
    unsigned reserved = 0;
    while (conn_cap_reserve_fd(&cap))
        reserved++;
    ck_assert_uint_eq(reserved, 4);
    ck_assert_uint_eq(borrowed, 3);
    ck_assert_uint_eq(conn_cap_shortfall(&cap, 0), 1);
    ck_assert_uint_eq(conn_cap_shortfall(&cap, 5), 6);
}
