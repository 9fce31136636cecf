/* A subrequest is a copy of a client's request with an upstream request of its own, which can run
 * on after the client has gone. Mirrors, purge notices and cache fills are subrequests. They show
 * in no listener's counters or log. Only the client's worker may call these. */
#pragma once

#include "proxy/http/stage.h"

struct subrequest;

struct subrequest_kind {
    /* Takes a piece of the response. May be NULL. */
    void (*on_piece)(struct subrequest *subrequest, const struct piece *piece);

    /* The subrequest has been finished, and its memory may be freed. */
    void (*on_end)(struct subrequest *subrequest, enum end_reason reason);
};

/* The first member of whatever owns it. */
struct subrequest {
    const struct subrequest_kind *kind;
    struct pipeline *pipeline; /* retained, because it owns the target */
    struct request_message message;
    struct peers peers;
    struct private_conns *private_conns;
    struct timer timer;
    nanos deadline;
    bool is_paused; /* the owner sets this to stop reading, and wakes the subrequest to go on */
    struct upstream_request upstream;
    struct arena arena;
    alignas(max_align_t) char first_arena[2048];
};

/* Copies the head of the exchange's request. The owner may then edit `message` or give it a body.
 * If memory runs out this returns false, and there is nothing to finish. */
bool subrequest_init(struct subrequest *subrequest, const struct subrequest_kind *kind,
                     struct exchange *exchange, struct upstream_target *target);

/* Lets the subrequest run by itself, from the next turn of the loop until `on_end`. Its upstream
 * request may be one that is not started yet, or one that the exchange has owned so far. Returns
 * as upstream_request_set_owner does. */
bool subrequest_run(struct subrequest *subrequest, struct exchange *exchange, nanos timeout);

/* Gives a running subrequest a turn, in which it may end. `self` is the subrequest. */
void subrequest_wake(void *self);

/* For a subrequest that was never run. `on_end` is not called. */
void subrequest_finish(struct subrequest *subrequest);
