/* Continues the client's trace or begins one, and tells the backend in traceparent. If the trace is
 * sampled, each try then names its own span there; see upstream/attempt.c. */
#include "http/traceparent.h"
#include "proxy/http/pipeline.h"

struct trace_route {
    struct fraction sample;
    bool continues_from_anyone;
};

struct trace {
    uint64_t span_id;
    uint64_t parent_id; /* 0 if the trace begins here */
    char header[TRACEPARENT_LENGTH];
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct tracing_config *tracing = &builder->generation->config->tracing;
    if (!tracing->section.is_present)
        return NULL;
    struct trace_route *route = arena_take(builder->arena, sizeof *route);
    if (route)
        *route =
            (struct trace_route){tracing->sample, tracing->continue_from == CONTINUE_FROM_ANYONE};
    return route;
}

struct trace_fields {
    struct slice parent; /* the value of the last traceparent */
    unsigned parent_count;
    bool has_state;
};

static struct trace_fields find_fields(const struct http_head *head)
{
    struct trace_fields found = {0};
    ARRAY_EACH (field, head->fields) {
        if ((field->name.data[0] | 0x20) != 't')
            continue;
        if (slice_is_any_case(field->name, "traceparent")) {
            found.parent = field->value;
            found.parent_count++;
        }
        found.has_state |= slice_is_any_case(field->name, "tracestate");
    }
    return found;
}

static struct traceparent begin_trace(struct fraction sample, struct random *random)
{
    return (struct traceparent){
        .trace_id = {random_next(random), random_id(random)},
        .flags = random_below(random, sample.whole) < sample.part ? TRACE_SAMPLED : 0,
    };
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const struct trace_route *route = config;
    struct request_message *message = exchange_message(exchange);
    struct random *random = &exchange_worker(exchange)->random;
    struct trace *trace = arena_take(exchange_arena(exchange), sizeof *trace);
    if (!trace)
        return exchange_end(exchange, REJECTED_RESOURCES);

    struct trace_fields fields = find_fields(&message->head);
    struct traceparent parent;
    bool is_continued = (route->continues_from_anyone || message->is_from_trusted_proxy) &&
                        fields.parent_count == 1 && traceparent_parse(fields.parent, &parent);
    if (!is_continued)
        parent = begin_trace(route->sample, random);
    message->is_traced = parent.flags & TRACE_SAMPLED;
    trace->parent_id = parent.parent_id;
    trace->span_id = random_id(random);

    /* A span that is never exported must not come between the client's and the backend's. */
    if (message->is_traced || !is_continued)
        parent.parent_id = trace->span_id;
    traceparent_format(&parent, trace->header);
    *state = trace;

    if ((fields.parent_count > 0 || fields.has_state) && message_begin_edits(message)) {
        http_head_remove(&message->head, slice_of("traceparent"));
        if (!is_continued)
            http_head_remove(&message->head, slice_of("tracestate"));
    }
    http_head_append(&message->head, "traceparent",
                     (struct slice){trace->header, TRACEPARENT_LENGTH}, exchange_arena(exchange));
    return STAGE_NEXT;
}

static void finish(struct exchange *exchange, void *state, struct log_entry *entry)
{
    const struct trace *trace = state;
    if (!entry)
        return;
    entry->trace_id = (struct slice){trace->header + TRACE_ID_OFFSET, TRACE_ID_LENGTH};
    entry->numbers.span_id = trace->span_id;
    entry->numbers.parent_span_id = trace->parent_id;
    entry->numbers.is_https = slice_is(exchange_request(exchange)->scheme, "https");
}

const struct stage_kind trace_step = {
    .name = "trace",
    .compile = compile,
    .run = run,
    .finish = finish,
};
