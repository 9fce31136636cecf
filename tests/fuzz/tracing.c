/* Fuzzes what tracing reads from outside: a traceparent field, and a collector's response. */
#include "http/traceparent.h"
#include "support/fuzz.h"
#include "trace/otlp.h"

void fuzz(struct slice input, struct arena *arena UNUSED)
{
    HOLDS(lies_within(otlp_read_response(input).message, input));

    struct traceparent value;
    char text[TRACEPARENT_LENGTH];
    if (!traceparent_parse(input, &value))
        return;
    traceparent_format(&value, text);
    size_t ids_length = TRACEPARENT_LENGTH - 2 * TRACE_ID_OFFSET;
    HOLDS(memcmp(text + TRACE_ID_OFFSET, input.data + TRACE_ID_OFFSET, ids_length) == 0);
    HOLDS(traceparent_parse((struct slice){text, sizeof text}, &value));
}
