/* Passive health: how real traffic takes a server out and brings it back. Any thread may call
 * these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

/* With NULL for `failure`, it counts only towards being an outlier. With NULL for `work`, it is the
 * server's fault whatever its peers do. The words are copied. */
void passive_record_failure(struct endpoint *endpoint, const struct request_signature *signature,
                            const char *failure, bool was_trial, nanos now);

/* Shows as the last failure one that came after the lease was answered. It changes no verdict. */
void passive_record_late_failure(struct endpoint *endpoint, const char *failure, nanos now);

void passive_record_success(struct endpoint *endpoint, nanos now);

/* Judges its failures again, now that a peer has served a request that it kept failing. */
void passive_reevaluate(struct endpoint *endpoint, nanos now);

/* The caller of these two holds the pool's lock. The first forgets the streak and the back-off. */
void passive_reset(struct endpoint *endpoint);
void passive_describe_streak(const struct endpoint *endpoint, struct text *out);
