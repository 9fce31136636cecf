/* One client's way through all the limits that apply to it. Either all are charged, or none. It
 * belongs to one loop, and the owner keeps the limits' generation alive until it is settled. */
#pragma once

#include "io/wakeup.h"
#include "limit/redis/ledger.h"

enum admission_step {
    ADMISSION_PASSED,
    ADMISSION_QUEUED,
    ADMISSION_ASKING, /* Redis */
    ADMISSION_REFUSED,
};

/* What a worker's admissions share. */
struct admitter {
    struct loop *loop;
    unsigned worker;
    struct ledger ledger;
};

/* The work in flight that a client is counted for. It outlives any reload. */
struct permit;

/* What one limit has been charged. */
struct toll {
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
    const struct limit *quoted; /* of those that ask for headers, the one with the least left */
    struct quota quota;
    struct permit *permit; /* once passed; NULL if no limit counts work in flight */

    struct admitter *admitter;
    struct request *request;
    void (*on_change)(struct admission *admission);
    size_t count;
    size_t passed;
    bool has_waited; /* so the timer and the bell are in use */
    nanos redis_deadline;
    struct ledger_call *call;

    /* What is above starts as zero. What is below is set up only when it is needed. */
    struct petition petition;
    struct address_key address;
    struct timer timer;
    struct wakeup wakeup;
    struct toll tolls[MAX_LIMITS_PER_REQUEST];
};

/* With no limits, it has passed. */
void admission_init(struct admission *admission, struct admitter *admitter, struct request *request,
                    void (*on_change)(struct admission *admission));
void admission_add(struct admission *admission, const limit_list *limits);

/* Adds limits whose keys come from `request`, which must outlast the admission. False if there is
 * no room for them all. */
bool admission_add_for(struct admission *admission, const limit_list *limits,
                       struct request *request);

/* Whether adding these would change anything. */
bool admission_lacks(const struct admission *admission, const limit_list *limits);

/* `on_change` is called only if this leaves it waiting. */
void admission_begin(struct admission *admission);

/* Ends any wait, and refunds it. A pass is left to the owner. */
void admission_cancel(struct admission *admission);

static inline bool admission_is_waiting(const struct admission *admission)
{
    return admission->step == ADMISSION_QUEUED || admission->step == ADMISSION_ASKING;
}

/* Leaves NULL in its place, and does nothing if that is there already. */
void permit_release(struct permit **held);
