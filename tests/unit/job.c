#include "io/job.h"
#include "io/task.h"
#include "io/timer.h"
#include "unit.h"

static struct loop owner;
static struct loop runner;
static struct job job;
static sem_t may_run;
static pthread_t ran_on;
static atomic_uint runs;
static atomic_uint reports;
static atomic_uint frees;

static void run(struct job *unused UNUSED)
{
    HOLDS(sem_wait(&may_run) == 0);
    ran_on = pthread_self();
    runs++;
}

static void on_done(struct job *unused UNUSED)
{
    HOLDS(!pthread_equal(ran_on, pthread_self()));
    reports++;
    owner.stopping = true;
}

static void count_free(struct job *unused UNUSED)
{
    frees++;
}

static void set_up_job(void)
{
    static const struct job_kind kind = {run, on_done, count_free};
    runs = reports = frees = 0;
    owner = runner = (struct loop){0};
    ck_assert(sem_init(&may_run, 0, 0) == 0 && loop_init(&owner) && loop_init(&runner) &&
              loop_start_thread(&runner, "runner"));
    job_init(&job, &kind, &owner);
}

static void stop_owner(struct loop_message *message UNUSED)
{
    owner.stopping = true;
}

/* Lets the runner finish, and then the owner hear whatever was sent to it. */
static void finish_loops(void)
{
    struct loop_message last = {.deliver = stop_owner};
    loop_stop_thread(&runner);
    owner.stopping = false;
    loop_post(&owner, &last);
    loop_run(&owner);
    loop_finish(&runner);
    loop_finish(&owner);
}

TEST(a_job_runs_on_the_other_thread_and_lives_until_it_is_released)
{
    set_up_job();
    job_start(&job, &runner);
    ck_assert(!job.is_done);
    sem_post(&may_run);
    loop_run(&owner);
    ck_assert(job.is_done && runs == 1 && reports == 1 && frees == 0);
    job_release(&job);
    finish_loops();
    ck_assert(reports == 1 && frees == 1);
}

TEST(a_job_released_while_it_runs_finishes_unheard)
{
    set_up_job();
    job_start(&job, &runner);
    job_release(&job);
    ck_assert(frees == 0);
    sem_post(&may_run);
    finish_loops();
    ck_assert(runs == 1 && reports == 0 && frees == 1);
}

TEST(a_job_released_before_it_starts_still_runs)
{
    set_up_job();
    job_release(&job);
    ck_assert(frees == 0);
    job_start(&job, &runner);
    sem_post(&may_run);
    finish_loops();
    ck_assert(runs == 1 && reports == 0 && frees == 1);
}

TEST(releasing_a_job_takes_back_a_report_that_is_on_its_way)
{
    set_up_job();
    job_start(&job, &runner);
    sem_post(&may_run);
    loop_stop_thread(&runner);
    job_release(&job);
    finish_loops();
    ck_assert(runs == 1 && reports == 0 && frees == 1);
}

static struct task_queue queue;
static struct task tasks[3];
static char order[8];

static void set_up_queue(void (*run_task)(struct task *))
{
    owner = (struct loop){0};
    queue = (struct task_queue){0};
    memset(order, 0, sizeof order);
    ck_assert(loop_init(&owner) && task_queue_start(&queue, &owner));
    for (size_t i = 0; i < LENGTH_OF(tasks); i++)
        task_init(&tasks[i], run_task, NULL);
}

static void note_task(struct task *task)
{
    task_yield(&queue);
    order[strlen(order)] = (char)('a' + (task - tasks));
}

TEST(tasks_run_in_order_and_only_a_running_one_is_queued_again)
{
    set_up_queue(note_task);
    for (const char *name = "abcab"; *name; name++)
        ck_assert(task_submit(&queue, &tasks[*name - 'a']));
    task_queue_stop(&queue);
    ck_assert_str_eq(order, "abca");
    ck_assert(!task_submit(&queue, &tasks[0]));
    loop_finish(&owner);
}

static struct timer ticker;
static atomic_uint ticks;

static void tick(struct timer *timer)
{
    ticks++;
    timer_start(timer, 0);
}

static void watch_ticks(struct task *task)
{
    unsigned before = ticks;
    nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND}, NULL);
    HOLDS(ticks == before);
    task_unlock(&queue);
    while (ticks < before + 3)
        sched_yield();
    task_lock(&queue);
    note_task(task);
}

TEST(the_owners_loop_turns_only_while_a_task_has_unlocked)
{
    set_up_queue(watch_ticks);
    timer_init(&ticker, &owner, tick);
    timer_start(&ticker, 0);
    ck_assert(task_submit(&queue, &tasks[0]));
    task_queue_stop(&queue);
    ck_assert_str_eq(order, "a");
    loop_finish(&owner);
}
