#include "auth/basic/fair_queue.h"

#include "unit.h"

/* In `arrivals`, each item is a letter for its client and a digit for its name. The other strings
 * give items by their places there. */
static const struct {
    const char *arrivals;
    const char *taken;
    const char *shed;
} orders[] = {
    {"a1a1a1", "012", "210"},
    {"a1a1a1b1", "0312", "2130"},
    {"a1a1a1a2", "0312", "2130"},
    {"a1a2a3b1b1", "03142", "24130"},
};

static struct fair_queue queue;
static struct fair_item items[8];

static void fill(const char *arrivals)
{
    fair_queue_init(&queue);
    for (size_t i = 0; arrivals[2 * i]; i++)
        HOLDS(fair_queue_add(&queue, &items[i], arrivals[2 * i], arrivals[2 * i + 1]));
}

static void assert_order(struct fair_item *(*next)(struct fair_queue *), const char *expected)
{
    char order[LENGTH_OF(items) + 1] = "";
    for (size_t i = 0; queue.all.count > 0; i++)
        order[i] = (char)('0' + (next(&queue) - items));
    ck_assert_str_eq(order, expected);
    ck_assert_ptr_null(fair_queue_take(&queue));
    ck_assert_uint_eq(queue.groups.count, 0);
}

TEST_EACH(clients_take_turns_and_so_do_their_names, orders)
{
    fill(orders[_i].arrivals);
    assert_order(fair_queue_take, orders[_i].taken);
}

TEST_EACH(the_largest_share_loses_its_newest_item, orders)
{
    fill(orders[_i].arrivals);
    assert_order(fair_queue_shed, orders[_i].shed);
}

TEST(an_item_may_leave_early_and_twice)
{
    fill("a1b1a2");
    fair_queue_remove(&queue, &items[1]);
    fair_queue_remove(&queue, &items[1]);
    assert_order(fair_queue_take, "02");
}
