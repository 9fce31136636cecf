/* Passive health: how real traffic takes a server out and brings it back. Any thread may call
 * these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/work.h"

/* With NULL for `failure`, it counts only towards being an outlier. With NULL for `work`, it is the
 * server's fault whatever its peers do. The words are copied. */
void passive_note_failure(struct endpoint *endpoint, const struct work *work, const char *failure,
                          bool was_trial, nanos now);

/* Shows as the last failure one that came after the lease was answered. It changes no verdict. */
void passive_note_late_failure(struct endpoint *endpoint, const char *failure, nanos now);

void passive_note_success(struct endpoint *endpoint, nanos now);

/* Judges its failures again, now that a peer has served a request that it kept failing. */
void passive_review(struct endpoint *endpoint, nanos now);

/* The caller of these two holds the pool's lock. The first forgets the streak and the back-off. */
void passive_forgive(struct endpoint *endpoint);
void passive_describe_streak(const struct endpoint *endpoint, struct text *out);
