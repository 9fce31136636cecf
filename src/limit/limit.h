/* Named limits: their accounts and counters, which outlive reloads, and their keys. The control
 * thread sets limits up, and any thread may call the other functions. */
#pragma once

#include "base/registry.h"
#include "config/config.h"
#include "limit/limiter.h"
#include "observe/counters.h"

struct limit_state {
    struct record record;
    struct limiter *limiter;
    uint64_t secret; /* seeds the fingerprints, so that no client can collide with another's key */
    _Atomic uint64_t epoch;    /* incremented to invalidate the cached refusals from Redis */
    _Atomic nanos next_log_at; /* when a dry run may next log a refusal */
    struct counters counters;
};

/* A limit as one generation declares it. */
struct limit {
    const struct limit_config *config;
    struct limit_state *state;
};

typedef ARRAY_OF(struct limit) limit_list;

/* Converts monotonic time to the meters' clock, by an offset to the wall clock that is fixed at
 * startup. Windows then end on the minute and at midnight UTC, and setting the wall clock does not
 * move them. */
nanos limit_time(nanos monotonic);

static inline bool limit_counts_users(const struct limit_config *config)
{
    return template_uses(config->key.template, AUTH_VALUES);
}

/* For the control thread. */
void limit_states_init(struct registry *states);
bool limit_init(struct limit *limit, const struct limit_config *config, struct registry *states,
                unsigned workers);
void limit_activate(const struct limit *limit, nanos now);

/* A client address as a key. Only these keys start with a NUL, so no header value can imitate
 * one. */
struct address_key {
    char nul;
    struct ip ip;
};

/* Returns the request's key. If it has none, returns the client's address, stored in `buffer`. */
struct slice limit_key_of(const struct limit *limit, struct request *request,
                          struct address_key *buffer);
struct slice limit_key_for_address(const struct ip *ip, struct address_key *buffer);
uint64_t limit_fingerprint(const struct limit *limit, struct slice key);

/* Writes a key for display. A key that is truncated or may be a credential is shown as # and its
 * fingerprint. */
void limit_format_key(const struct limit *limit, struct slice key, uint64_t fingerprint,
                      bool is_truncated, struct text *out);
