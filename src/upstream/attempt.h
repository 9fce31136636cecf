/* The attempts of an upstream request: opening and closing each, and deciding after a failure whose
 * fault it was and whether to try again. For request.c and response.c, on the request's worker. */
#pragma once

#include "upstream/request.h"

static inline nanos upstream_now(const struct upstream_request *upstream)
{
    return dial_now(&upstream->dial);
}

/* Names the try's span in the request's head, if the request is traced. A hedge shares the head, so
 * call this whenever the head is about to be read. */
void attempt_name_span(struct upstream_request *upstream);

/* Call this as a try gets its answer or ends. If the client still owes a part of its body, the time
 * so far then counts as upload, and not as the backend's. */
void attempt_note_unfinished_upload(struct upstream_request *upstream);

/* Gets a connection to the backend that the dial was granted. */
void attempt_open(struct upstream_request *upstream);

/* Moves the dial on from DIAL_AWAITING_SHARED. Returns false if there is nothing new. */
bool attempt_await_shared(struct upstream_request *upstream);

/* Closes the attempt's connection, if it has one. */
void attempt_close(struct upstream_request *upstream);

/* Has the attempt's channel wake the request's owner. */
void attempt_attach(struct upstream_request *upstream);

/* Ends an attempt whose answer is no longer wanted. If the backend is at work on it, the lease goes
 * to an orphan. */
void attempt_cancel(struct upstream_request *upstream);

/* Ends the last attempt. Its connection is kept for reuse if the response was complete. */
void attempt_finish(struct upstream_request *upstream);

/* Sends the request again on a new connection, because the backend closed an idle one just as it
 * was reused. That is not the backend's fault, and does not count as a retry. */
void attempt_reconnect(struct upstream_request *upstream);

/* Does that, and returns true, if a close may have crossed the request and resending is safe. */
bool attempt_resend_if_crossed(struct upstream_request *upstream);

/* These handle a failed attempt. Each begins another if that is safe, or else ends the request. */
void attempt_fail(struct upstream_request *upstream, enum end_reason reason);
void attempt_refused(struct upstream_request *upstream);

/* Whether the pool's retry_on lists this status. */
bool attempt_is_in_retry_on(const struct upstream_request *upstream, unsigned status);

/* Begins another attempt, and returns true, if the request should be retried for this status. */
bool attempt_retry_on_status(struct upstream_request *upstream, unsigned status);

/* Reports the outcome to the lease, if that was put off until the gRPC status. */
void attempt_report_deferred(struct upstream_request *upstream, enum lease_outcome outcome,
                             const char *reason);

/* Ends the request if its response is complete and the backend wants no more of its body. */
void attempt_check_completion(struct upstream_request *upstream);
