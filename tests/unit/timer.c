#include "io/timer.h"
#include "base/random.h"
#include "unit.h"

#define TIMERS 50

/* Time moves only when a test sets `turn_time`. */
static struct loop loop;
static struct random random;
static struct timer timers[TIMERS];
static nanos model[TIMERS]; /* when each is due */
static unsigned fired;

/* Each test starts with this, so that all of them can run in one process. */
static void reset(void)
{
    loop = (struct loop){.turn_time = HOUR};
    random = (struct random){1};
    fired = 0;
}

static void change_one(void)
{
    unsigned i = random_below(&random, TIMERS);
    unsigned choice = random_below(&random, 8);
    nanos delay = choice < 2 ? FOREVER : 1 + (nanos)random_below(&random, 300);
    model[i] = deadline_after(loop.turn_time, delay);
    if (choice == 0)
        timer_stop(&timers[i]);
    else
        timer_start(&timers[i], delay);
}

static void check_expiry(struct timer *timer)
{
    nanos *due = &model[timer - timers];
    HOLDS(*due <= loop.turn_time);
    *due = FOREVER;
    fired++;
    change_one();
}

TEST(timers_fire_once_when_due_however_they_are_moved)
{
    reset();
    for (size_t i = 0; i < TIMERS; i++) {
        timer_init(&timers[i], &loop, check_expiry);
        model[i] = FOREVER;
    }
    for (int turn = 0; turn < 20000; turn++) {
        for (int i = 0; i < 3; i++)
            change_one();
        loop.turn_time += random_below(&random, 20);
        timers_run(&loop);
        HOLDS(timers_next(&loop) > loop.turn_time);
        for (size_t i = 0; i < TIMERS; i++)
            HOLDS(timers_next(&loop) <= model[i]);
    }
    ck_assert_uint_gt(fired, 1000);
}

static void restart(struct timer *timer)
{
    if (++fired < 10)
        timer_start(timer, 0);
}

TEST(a_timer_that_restarts_itself_waits_for_the_next_turn)
{
    reset();
    timer_init(timers, &loop, restart);
    timer_start(timers, 0);
    loop.turn_time++;
    timers_run(&loop);
    ck_assert_uint_eq(fired, 1);
}

TEST(a_stopped_timer_is_let_go_of_even_after_being_put_off_forever)
{
    reset();
    timer_init(timers, &loop, restart);
    timer_start(timers, SECOND);
    timer_start(timers, FOREVER);
    timer_stop(timers);
    ck_assert_int_eq(timers_next(&loop), FOREVER);
}
