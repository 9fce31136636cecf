#include "observe/history.h"

#include "unit.h"

static struct listener_history history;
static uint64_t counts[LISTENER_COUNTER_COUNT];
static struct histogram latency;

static void begin(void)
{
    history = (struct listener_history){0};
    counts[LISTENER_REQUESTS] = latency.cells[HISTOGRAM_BUCKETS - 1] = 1000;
    history_advance(&history, 0, false, counts, &latency);
}

static void pass(size_t intervals, uint64_t quick_requests)
{
    counts[LISTENER_REQUESTS] += quick_requests;
    latency.cells[0] += quick_requests;
    history_advance(&history, intervals, false, counts, &latency);
}

static uint64_t requests_ago(size_t intervals)
{
    return history.points[HISTORY_LENGTH - 1 - intervals].counts[HISTORY_REQUESTS];
}

TEST(an_interval_has_only_its_own_counts_and_latencies)
{
    begin();
    pass(1, 100);
    ck_assert_double_eq(history.points[HISTORY_LENGTH - 1].p99_seconds, 0.000495);
    pass(1, 0);
    HOLDS(requests_ago(2) == 0 && requests_ago(1) == 100 && requests_ago(0) == 0);
    HOLDS(!history.points[HISTORY_LENGTH - 1].has_p99);
}

TEST(the_oldest_intervals_are_dropped)
{
    begin();
    for (unsigned i = 1; i <= 100; i++)
        pass(1, i);
    HOLDS(requests_ago(0) == 100 && requests_ago(HISTORY_LENGTH - 1) == 41);
}

TEST(intervals_that_end_together_share_their_counts)
{
    begin();
    pass(3, 10);
    HOLDS(requests_ago(3) == 0 && requests_ago(2) == 3 && requests_ago(0) == 4);
    pass(1000, 2000);
    HOLDS(requests_ago(0) == 2 && requests_ago(HISTORY_LENGTH - 1) == 2);
}
