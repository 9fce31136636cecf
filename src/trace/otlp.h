/* The messages of OTLP, as protocol buffers. The spans follow OpenTelemetry's conventions for HTTP.
 * Any thread may call these. */
#pragma once

#include "observe/log_entry.h"

static inline size_t otlp_span_count(const struct log_entry *entry)
{
    return 1 + entry->tries.count;
}

/* Adds a span for the request, and one for each try. `wall_clock_offset` is the wall clock minus
 * the monotonic clock. */
void otlp_add_spans(struct text *spans, const struct log_entry *entry, nanos wall_clock_offset);

/* Makes the body of a request to the collector from what otlp_add_spans has written. */
void otlp_make_request(struct text *out, const char *service_name, struct slice spans);

/* What a collector that has accepted a request says of the spans that it did not take. */
struct otlp_rejection {
    uint64_t spans;
    struct slice message;
};

struct otlp_rejection otlp_read_response(struct slice body);
