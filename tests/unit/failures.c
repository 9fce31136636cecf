#include "observe/failures.h"

#include "unit.h"

#define START (10 * HOUR)

static struct failure_logs logs;
static struct failure_report report;
static struct arena arena;

static void add(unsigned worker, uint64_t route, unsigned status, enum end_reason reason,
                nanos after)
{
    HOLDS(logs.items || failure_logs_init(&logs, 2));
    struct failure failure = {route, status, .reason = reason, .pool = SLICE("app")};
    failure_logs_add(&logs, worker, &failure, START + after);
}

/* Returns the sum of all rows, the one for the rest included. */
static uint64_t read_report(nanos after)
{
    arena_free(&arena);
    report = (struct failure_report){0};
    failure_report_add(&report, "web", &logs, &arena, START + after);
    failure_report_finish(&report, &arena);
    HOLDS(!arena.failed && report.rows.count <= MAX_FAILURE_ROWS);
    uint64_t total = report.other.all;
    ARRAY_EACH (row, report.rows)
        total += (*row)->counts.all;
    return total;
}

static const struct failure_row *row_of(uint64_t route)
{
    ARRAY_EACH (row, report.rows) {
        if ((*row)->failure.route_id == route)
            return *row;
    }
    ck_abort_msg("the route has no row");
}

static void finish(void)
{
    arena_free(&arena);
    failure_logs_free(&logs);
}

TEST(failures_are_merged_over_workers_and_forgotten_after_five_minutes)
{
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 0);
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 2 * MINUTE);
    add(1, 1, 502, REJECTED_CONNECT_FAILED, 4 * MINUTE);
    ck_assert_uint_eq(read_report(5 * MINUTE - 1), 3);
    ck_assert_uint_eq(report.rows.count, 1);
    ck_assert_uint_eq(row_of(1)->counts.last_minute, 1);
    ck_assert_int_eq(row_of(1)->counts.latest_at, START + 4 * MINUTE);

    ck_assert_uint_eq(read_report(5 * MINUTE), 2);
    ck_assert_uint_eq(row_of(1)->counts.last_minute, 0);
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 7 * MINUTE);
    ck_assert_uint_eq(read_report(7 * MINUTE), 2);
    ck_assert_uint_eq(read_report(12 * MINUTE), 0);
    ck_assert_uint_eq(report.rows.count, 0);
    finish();
}

static void restore(unsigned worker, const struct failure *failure,
                    const struct failure_steps *steps, void *copy)
{
    failure_logs_restore(copy, worker, failure, steps);
}

TEST(restored_failures_are_forgotten_when_they_would_have_been)
{
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 0);
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 4 * MINUTE);
    for (uint64_t route = 2; route < 52; route++) /* more than one kind has room for */
        add(1, route, 404, REJECTED_NO_ROUTE, 2 * MINUTE);
    struct failure_logs copy;
    HOLDS(failure_logs_init(&copy, 2));
    failure_logs_each(&logs, START + 4 * MINUTE, restore, &copy);
    failure_logs_free(&logs);
    logs = copy;

    ck_assert_uint_eq(read_report(5 * MINUTE - 1), 52);
    ck_assert_uint_eq(row_of(1)->counts.last_minute, 1);
    ck_assert_int_eq(row_of(1)->counts.latest_at, START + 4 * MINUTE);
    ck_assert_uint_eq(read_report(5 * MINUTE), 51);
    ck_assert_uint_eq(read_report(7 * MINUTE), 1);
    finish();
}

static const struct {
    unsigned first_status;
    unsigned statuses;
    enum end_reason reason;
} floods[] = {
    {404, 1, REJECTED_NO_ROUTE},
    {502, 1, COMPLETED_PROXIED},
    {400, 200, COMPLETED_PROXIED},
    {200, 400, ABORTED_CLIENT_LEFT},
};

TEST_EACH(a_flood_does_not_push_out_a_rare_failure, floods)
{
    add(0, 1, 502, REJECTED_CONNECT_FAILED, 0);
    for (unsigned i = 0; i < 20000; i++)
        add(i % 2, 10 + i % 5000, floods[_i].first_status + i % floods[_i].statuses,
            floods[_i].reason, i * MILLISECOND);
    add(0, 2, 504, ABORTED_BACKEND_TIMEOUT, MINUTE);
    ck_assert_uint_eq(read_report(MINUTE), 20002);
    HOLDS(row_of(1)->stands_out && row_of(2)->stands_out);
    ck_assert_uint_eq(read_report(6 * MINUTE), 0);
    finish();
}

TEST(a_route_that_starts_late_rises_above_a_flood_of_its_own_kind)
{
    for (unsigned i = 0; i < 30000; i++)
        add(0, i >= 20000 && i % 10 == 0 ? 1 : 10 + i % 5000, 503, REJECTED_NO_BACKEND, 0);
    ck_assert_uint_eq(read_report(0), 30000);
    ck_assert_ptr_eq(row_of(1), report.rows.items[0]);
    ck_assert_uint_ge(row_of(1)->counts.all, 990);
    HOLDS(row_of(1)->stands_out && !report.rows.items[1]->stands_out);
    finish();
}

TEST(failures_that_have_stopped_make_way_for_new_ones)
{
    for (unsigned i = 0; i < 3200; i++)
        add(0, 10 + i % 32, 503, REJECTED_NO_BACKEND, 0);
    for (unsigned route = 1; route <= 3; route++)
        add(0, route, 503, REJECTED_NO_BACKEND, 6 * MINUTE);
    ck_assert_uint_eq(read_report(6 * MINUTE), 3);
    ck_assert_uint_eq(report.rows.count, 3);
    finish();
}
