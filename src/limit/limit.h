/* Named limits: their accounts and counters, which outlive reloads, and their keys. */
#pragma once

#include "base/registry.h"
#include "config/config.h"
#include "limit/limiter.h"
#include "observe/counters.h"

struct limit_state {
    struct record record;
    struct limiter *limiter;
    uint64_t secret; /* keys the fingerprints, so that no client can aim at another's account */
    _Atomic uint64_t epoch;    /* rises when what Redis last said may no longer hold */
    _Atomic nanos next_log_at; /* about a dry run */
    struct counters counters;
};

/* A limit as one generation declares it. */
struct limit {
    const struct limit_config *config;
    struct limit_state *state;
};

typedef ARRAY_OF(struct limit) limit_list;

/* The time that meters keep: the monotonic clock, set once so that it starts in 1970. Windows then
 * end on the minute and at midnight UTC, and no step of the wall clock moves them. */
nanos limit_time(nanos monotonic);

/* For the control thread. */
void limit_states_init(struct registry *states);
bool limit_init(struct limit *limit, const struct limit_config *config, struct registry *states,
                unsigned workers);
void limit_activate(const struct limit *limit, nanos now);

/* Only an address starts with a NUL, so no header can be made to pass for one. */
struct address_key {
    char nul;
    struct ip ip;
};

/* The request's key, or failing that its client's address, which is put in `room`. */
struct slice limit_key_of(const struct limit *limit, struct request *request,
                          struct address_key *buffer);
struct slice limit_key_for_address(const struct ip *ip, struct address_key *buffer);
uint64_t limit_fingerprint(const struct limit *limit, struct slice key);

/* A key that may be a credential, or that is not whole, is shown as # and its fingerprint. */
void limit_format_key(const struct limit *limit, struct slice key, uint64_t fingerprint,
                      bool is_truncated, struct text *out);
