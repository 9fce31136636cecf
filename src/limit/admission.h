/* Checks one request or connection against all the limits that apply to it. Either every limit is
 * charged, or none is. An admission belongs to one loop. Its owner keeps the limits' generation
 * alive until the admission is allowed or refused, or else calls admission_copy_limits. */
#pragma once

#include "io/wakeup.h"
#include "limit/redis/redis_client.h"

enum admission_state {
    ADMISSION_ALLOWED,
    ADMISSION_QUEUED,
    ADMISSION_AWAITING_REDIS,
    ADMISSION_AWAITING_USER, /* the next limit counts by who signs in; see admission_continue */
    ADMISSION_REFUSED,
};

enum admission_mode {
    ADMIT_LIVE,
    /* For offline commands. Redis is never asked, and a request that would queue is charged and
     * allowed at once. */
    ADMIT_OFFLINE,
    ADMIT_UNCOUNTED, /* every request is allowed, and none is charged */
};

/* Shared by all the admissions of one worker. */
struct admission_context {
    enum admission_mode mode;
    struct loop *loop;
    unsigned worker;
    struct redis_client redis;
};

/* An allowed client's slots in the limits on work in flight. A permit stays valid across
 * reloads. */
struct permit;

/* What the admission has charged to one limit. */
struct limit_charge {
    const struct limit *limit;
    struct request *request; /* supplies the limit's key */
    uint64_t fingerprint;
    nanos charged_at;   /* 0 if the local meter was not charged */
    int64_t redis_time; /* the time of the charge in Redis; 0 if there was none */
    bool is_in_flight;
};

struct admission {
    enum admission_state state;
    nanos retry_after;
    const struct limit *refused_by;  /* NULL unless a limit has refused it */
    const struct limit *quota_limit; /* the limit with `headers` that has the least quota left */
    struct quota quota;
    struct permit *permit; /* set once allowed; NULL if no limit counts work in flight */

    struct admission_context *context;
    struct request *request;
    void (*on_change)(struct admission *admission);
    bool will_sign_in; /* the owner may set this before it adds limits */
    size_t count;
    size_t position;
    bool has_timer; /* `timer` and `wakeup` are initialised */
    nanos redis_deadline;
    struct redis_call *redis_call;

    /* admission_init zeroes the fields above. The fields below are set up only when needed. */
    struct limit_request limit_request;
    struct address_key address;
    struct timer timer;
    struct wakeup wakeup;
    struct limit_charge charges[MAX_LIMITS_PER_REQUEST];
};

/* The admission starts as ADMISSION_ALLOWED, and stays so if no limits are added. */
void admission_init(struct admission *admission, struct admission_context *context,
                    struct request *request, void (*on_change)(struct admission *admission));
void admission_add(struct admission *admission, const limit_list *limits);

/* Adds limits whose keys come from `request`, which must outlast the admission. False if there is
 * no room for them all. */
bool admission_add_for(struct admission *admission, const limit_list *limits,
                       struct request *request);

/* Whether any of `limits` applies to the client and has not been added yet. */
bool admission_has_new_limits(const struct admission *admission, const limit_list *limits);

/* If any limit could make the request wait, copies all the limits into `arena`, so that the owner
 * need not keep their generation alive. Call it before admission_begin. Returns false if out of
 * memory. */
bool admission_copy_limits(struct admission *admission, struct arena *arena);

/* Checks the limits. `on_change` is called later only if the admission is left waiting. */
void admission_begin(struct admission *admission);

/* For ADMISSION_AWAITING_USER, once the request has signed in. */
void admission_continue(struct admission *admission);

/* Cancels a waiting admission and refunds its charges, unless it awaits a sign-in: a wrong password
 * counts. The owner must still release any permit. */
void admission_cancel(struct admission *admission);

static inline bool admission_is_waiting(const struct admission *admission)
{
    return admission->state == ADMISSION_QUEUED || admission->state == ADMISSION_AWAITING_REDIS;
}

/* Releases the permit and sets `*held` to NULL. Does nothing if `*held` is already NULL. */
void permit_release(struct permit **held);
