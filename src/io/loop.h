/* One thread's event loop, with its timers and its queue of messages. Other threads may only post a
 * message, send a wakeup or use loop_call. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/list.h"

#define DESCRIPTORS_PER_LOOP 5

struct loop_message {
    struct loop_message *next;
    void (*deliver)(struct loop_message *message);
};

/* Work that runs after each round of events. It returns true if it has more to do at once. */
struct loop_hook {
    struct list link;
    bool (*run)(struct loop_hook *hook);
};

struct loop {
    struct event_base *base;
    _Atomic(struct loop_message *) inbox; /* newest first */
    struct loop_message *pending;         /* taken from the inbox, oldest first */
    int wake_fd;
    struct event wake;
    struct timer *timers; /* a heap, soonest at the top */
    int alarm_fd; /* a timerfd; libevent's timers are coarse or cost a system call per turn */
    struct event alarm;
    nanos alarm_at;
    struct list hooks;
    nanos turn_time; /* 0 until loop_now is first called in a turn */
    bool stopping;
    bool has_thread;
    pthread_t thread;
};

/* The loop must be zeroed. loop_finish is safe even if loop_init fails. */
bool loop_init(struct loop *loop);
void loop_finish(struct loop *loop);

/* Runs on the calling thread until `stopping` is set. */
void loop_run(struct loop *loop);

bool loop_start_thread(struct loop *loop, const char *name);
void loop_stop_thread(struct loop *loop);

/* Messages are delivered on the loop's thread, in the order of posting. Posting cannot fail. */
void loop_post(struct loop *loop, struct loop_message *message);

/* A running loop does this by itself. It is for a simulation, which drives a loop by hand. */
void loop_deliver_messages(struct loop *loop);

/* Cancels an undelivered message. Only the loop's own thread may call this. */
void loop_cancel(struct loop *loop, const struct loop_message *message);

/* Runs `function` on the loop's thread and waits for it. A worker must never call this, and the
 * control thread may call it only for a loop that never blocks. */
void loop_call(struct loop *loop, void (*function)(void *), void *argument);

/* Call this after long work, so that timers started next count from the present time. */
void loop_refresh_time(struct loop *loop);

/* The time of the current turn: one reading of the clock serves all of its events. */
static inline nanos loop_now(struct loop *loop)
{
    if (loop->turn_time == 0)
        loop->turn_time = clock_now();
    return loop->turn_time;
}
