/* Passive health: ejects an endpoint that fails real traffic, and brings it back. Any thread may
 * call these. */
#pragma once

#include "upstream/pool/pool.h"
#include "upstream/pool/signature.h"

/* `failure` describes the failure and is copied. An application's error counts only for outlier
 * detection. If `signature` is NULL, the endpoint is blamed whatever its peers do. */
void passive_record_failure(struct endpoint *endpoint, const struct request_signature *signature,
                            const char *failure, bool is_app_error, bool was_trial, nanos now);

/* Records a failure that came after the lease's outcome was reported. It is shown as the last
 * failure, and changes no verdict. */
void passive_record_late_failure(struct endpoint *endpoint, const char *failure, nanos now);

void passive_record_success(struct endpoint *endpoint, nanos now);

/* Judges the endpoint's failures again, after a peer has served a request that it kept failing. */
void passive_reevaluate(struct endpoint *endpoint, nanos now);
