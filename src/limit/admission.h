/* One client's way through all the limits that apply to it. Either all are charged, or none. It
 * belongs to one loop, and the owner keeps the limits' generation alive until it is settled. */
#pragma once

#include "io/wakeup.h"
#include "limit/redis/redis_client.h"

enum admission_step {
    ADMISSION_ALLOWED,
    ADMISSION_QUEUED,
    ADMISSION_AWAITING_REDIS, /* Redis */
    ADMISSION_REFUSED,
};

/* What a worker's admissions share. */
struct admission_context {
    struct loop *loop;
    unsigned worker;
    struct redis_client redis;
};

/* The work in flight that a client is counted for. It outlives any reload. */
struct permit;

/* What one limit has been charged. */
struct limit_charge {
    const struct limit *limit;
    struct request *request; /* that its key comes from */
    uint64_t fingerprint;
    nanos charged_at;   /* 0 if its meter was not */
    int64_t redis_time; /* likewise */
    bool is_in_flight;
};

struct admission {
    enum admission_step step;
    nanos retry_after;
    const struct limit
        *quota_limit; /* of those that ask for headers, the one with the least left */
    struct quota quota;
    struct permit *permit; /* once passed; NULL if no limit counts work in flight */

    struct admission_context *context;
    struct request *request;
    void (*on_change)(struct admission *admission);
    size_t count;
    size_t position;
    bool has_waited; /* so the timer and the bell are in use */
    nanos redis_deadline;
    struct redis_call *redis_call;

    /* What is above starts as zero. What is below is set up only when it is needed. */
    struct limit_request limit_request;
    struct address_key address;
    struct timer timer;
    struct wakeup wakeup;
    struct limit_charge charges[MAX_LIMITS_PER_REQUEST];
};

/* With no limits, it has passed. */
void admission_init(struct admission *admission, struct admission_context *context,
                    struct request *request, void (*on_change)(struct admission *admission));
void admission_add(struct admission *admission, const limit_list *limits);

/* Adds limits whose keys come from `request`, which must outlast the admission. False if there is
 * no room for them all. */
bool admission_add_for(struct admission *admission, const limit_list *limits,
                       struct request *request);

/* Whether adding these would change anything. */
bool admission_has_new_limits(const struct admission *admission, const limit_list *limits);

/* If any of the limits could make the request wait, copies them all into `arena`, so that the owner
 * need not keep their generation alive. Call it before the beginning. False without memory. */
bool admission_copy_limits(struct admission *admission, struct arena *arena);

/* `on_change` is called only if this leaves it waiting. */
void admission_begin(struct admission *admission);

/* Ends any wait, and refunds it. A pass is left to the owner. */
void admission_cancel(struct admission *admission);

static inline bool admission_is_waiting(const struct admission *admission)
{
    return admission->step == ADMISSION_QUEUED || admission->step == ADMISSION_AWAITING_REDIS;
}

/* Leaves NULL in its place, and does nothing if that is there already. */
void permit_release(struct permit **held);
