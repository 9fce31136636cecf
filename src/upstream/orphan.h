/* An orphan is a request that a backend was sent, and whose answer nobody wants any more. Most
 * servers finish such a request anyway, so its lease is kept until the work has ended.
 *
 * Over HTTP/1 the connection is half-closed. A server that cancels work sees that as a client that
 * has left, and any other shows by its answer when it is done. A stream of HTTP/2 can only be
 * reset. Where no answer comes, the work is presumed to last a little longer. An orphan belongs to
 * one worker. */
#pragma once

#include "upstream/protocol.h"

/* Takes over the dial's lease, and the attempt's channel if that can be half-closed. The backend is
 * watched for up to `timeout`. This takes nothing if there are too many orphans, or if
 * orphans_review would end this one. */
void orphan_adopt(struct attempt *attempt, struct dial *dial, nanos timeout);

/* As orphan_adopt, for a relay whose backend cannot be watched. The lease is kept for as long as
 * lease_presumed_work says. */
void orphan_adopt_lease(struct upstream_context *context, struct lease *lease);

/* Ends the orphans whose backend a reload has removed or is to have its connections closed, and all
 * of them once the daemon drains. */
void orphans_review(struct upstream_context *context);

/* Closes the connections of a worker's orphans. Their work is presumed to last a little longer. */
void orphans_free_descriptors(struct upstream_context *context);

/* Ends all of a worker's orphans. */
void orphans_close(struct upstream_context *context);
