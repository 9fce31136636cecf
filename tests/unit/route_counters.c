#include "observe/route_counters.h"

#include "unit.h"

TEST(every_counter_of_a_route_is_kept_apart_and_summed_over_workers)
{
    struct route_counters counters;
    HOLDS(route_counters_init(&counters, 3));
    for (unsigned i = 0; i < ROUTE_COUNTER_COUNT; i++) {
        route_counters_add(&counters, 0, i, i);
        route_counters_add(&counters, 2, ROUTE_COUNTER_COUNT - 1 - i, 1ULL << 40);
        route_counters_add(&counters, 0, i, 1);
    }
    struct route_totals totals = {0};
    route_counters_sum(&counters, &totals);
    for (unsigned i = 0; i < ROUTE_COUNTER_COUNT; i++)
        HOLDS(totals.cells[i] == (1ULL << 40) + i + 1);
    ck_assert_ptr_null(counters.rows[1]);
    route_counters_free(&counters);
}

static const unsigned arrivals[] = {LISTENER_REQUESTS, LISTENER_ACCEPTED};

TEST_EACH(the_work_of_a_route_is_its_arrivals_and_its_latency, arrivals)
{
    struct route_counters counters;
    HOLDS(route_counters_init(&counters, 1));
    route_counters_add(&counters, 0, arrivals[_i], 7);
    route_counters_add_latency(&counters, 0, (struct histogram_sample){11, 2000000});
    ck_assert_uint_eq(route_counters_work(&counters), 7 + 20);
    route_counters_free(&counters);
}
