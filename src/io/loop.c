#include "io/loop.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/macros.h"
#include "io/timer.h"

/* libevent exits the process if it can open its first descriptor but not the rest, so check that
 * enough are free. Workers always leave some free, so these are still available a moment later. */
static bool has_descriptors(void)
{
    int fds[DESCRIPTORS_PER_LOOP];
    size_t count = 0;
    while (count < LENGTH_OF(fds) && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return count == LENGTH_OF(fds);
}

static struct event_base *create_base(void)
{
    struct event_config *config = has_descriptors() ? event_config_new() : NULL;
    if (!config)
        return NULL;
    struct event_base *base = NULL;
    if (event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0 &&
        event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static void drain_inbox(struct loop *loop)
{
    struct loop_message **end = &loop->pending;
    while (*end)
        end = &(*end)->next;
    for (struct loop_message *message = atomic_exchange(&loop->inbox, NULL), *older; message;
         message = older) {
        older = message->next;
        message->next = *end;
        *end = message;
    }
}

void loop_deliver_messages(struct loop *loop)
{
    drain_inbox(loop);
    while (loop->pending) {
        struct loop_message *message = loop->pending;
        loop->pending = message->next;
        message->deliver(message);
    }
}

/* The descriptor is edge-triggered, so every write wakes the loop and it never has to be read. */
static void on_wake(evutil_socket_t fd UNUSED, short what UNUSED, void *loop)
{
    loop_deliver_messages(loop);
}

void loop_cancel(struct loop *loop, const struct loop_message *message)
{
    drain_inbox(loop);
    struct loop_message **link = &loop->pending;
    while (*link && *link != message)
        link = &(*link)->next;
    if (*link)
        *link = message->next;
}

/* The alarm only has to end the wait for events, since timers run after every turn. */
static void on_alarm(evutil_socket_t fd UNUSED, short what UNUSED, void *loop)
{
    ((struct loop *)loop)->alarm_at = FOREVER;
}

/* Watches `fd` and returns it. On failure, closes it and returns -1. */
static int watch(struct loop *loop, struct event *event, int fd, event_callback_fn on_edge)
{
    if (fd < 0 ||
        (event_assign(event, loop->base, fd, EV_READ | EV_PERSIST | EV_ET, on_edge, loop) == 0 &&
         event_add(event, NULL) == 0))
        return fd;
    close(fd);
    return -1;
}

bool loop_init(struct loop *loop)
{
    list_init(&loop->hooks);
    loop->base = create_base();
    if (!loop->base)
        return false;
    loop->alarm_at = FOREVER;
    loop->wake_fd = watch(loop, &loop->wake, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_wake);
    loop->alarm_fd = watch(loop, &loop->alarm,
                           timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), on_alarm);
    return loop->wake_fd >= 0 && loop->alarm_fd >= 0;
}

static void unwatch(struct event *event, int fd)
{
    if (fd < 0)
        return;
    event_del(event);
    close(fd);
}

void loop_finish(struct loop *loop)
{
    if (!loop->base)
        return;
    unwatch(&loop->wake, loop->wake_fd);
    unwatch(&loop->alarm, loop->alarm_fd);
    event_base_free(loop->base);
    loop->base = NULL;
}

/* Aborts, because a loop that cannot wait or be woken would silently hang its connections. */
static _Noreturn void die(const char *what)
{
    log_error("cannot %s an event loop: %s", what, strerror(errno));
    log_stop();
    abort();
}

static void set_alarm(struct loop *loop)
{
    nanos due_at = timers_next(loop);
    if (due_at >= loop->alarm_at)
        return;
    struct itimerspec when = {.it_value = {due_at / SECOND, due_at % SECOND}};
    if (timerfd_settime(loop->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL) != 0)
        die("time");
    loop->alarm_at = due_at;
}

void loop_run(struct loop *loop)
{
    bool has_more = true;
    while (!loop->stopping) {
        set_alarm(loop);
        loop->turn_time = 0;
        if (event_base_loop(loop->base, EVLOOP_ONCE | (has_more ? EVLOOP_NONBLOCK : 0)) < 0)
            die("run");
        timers_run(loop);
        has_more = false;
        LIST_EACH (node, &loop->hooks) {
            struct loop_hook *hook = CONTAINER_OF(node, struct loop_hook, link);
            has_more |= hook->run(hook);
        }
    }
}

void loop_refresh_time(struct loop *loop)
{
    loop->turn_time = 0;
}

static void *run_thread(void *loop)
{
    loop_run(loop);
    return NULL;
}

bool loop_start_thread(struct loop *loop, const char *name)
{
    errno = pthread_create(&loop->thread, NULL, run_thread, loop);
    loop->has_thread = errno == 0;
    if (loop->has_thread)
        (void)pthread_setname_np(loop->thread, name); /* only a label for top */
    return loop->has_thread;
}

static void request_stop(void *loop)
{
    ((struct loop *)loop)->stopping = true;
}

void loop_stop_thread(struct loop *loop)
{
    if (!loop->has_thread)
        return;
    loop_call(loop, request_stop, loop);
    pthread_join(loop->thread, NULL);
    loop->has_thread = false;
}

void loop_post(struct loop *loop, struct loop_message *message)
{
    struct loop_message *newest = atomic_load_explicit(&loop->inbox, memory_order_relaxed);
    do
        message->next = newest;
    while (!atomic_compare_exchange_weak(&loop->inbox, &newest, message));
    if (!newest && eventfd_write(loop->wake_fd, 1) != 0)
        die("wake");
}

struct sync_call {
    struct loop_message message;
    void (*function)(void *);
    void *argument;
    sem_t done;
};

static void run_sync_call(struct loop_message *message)
{
    struct sync_call *call = CONTAINER_OF(message, struct sync_call, message);
    call->function(call->argument);
    sem_post(&call->done);
}

void loop_call(struct loop *loop, void (*function)(void *), void *argument)
{
    struct sync_call call = {
        .message.deliver = run_sync_call, .function = function, .argument = argument};
    sem_init(&call.done, 0, 0);
    loop_post(loop, &call.message);
    while (sem_wait(&call.done) != 0)
        continue; /* a signal interrupted the wait */
    sem_destroy(&call.done);
}
