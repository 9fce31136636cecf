/* Refuses a request from a network that is not allowed, or without the API key that it needs.
 * Also finds the authenticators that the auth step must ask. */
#include "proxy/http/pipeline.h"
#include "proxy/http/steps/access/ambiguity.h"
#include "proxy/http/steps/auth/auth.h"

/* Counts an application's responses. It holds the counters, which may outlive the generation. */
struct application_counter_filter {
    struct filter filter;
    struct application_state *application;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct route *route = builder->route;
    bool has_rules = access_has_rules(&builder->listener->access) ||
                     access_has_rules(&builder->config->access) || route->needs_key ||
                     route->authenticator;
    return has_rules || route_checks_other_readings(route) || route_checks_method(route)
               ? NO_SETTINGS
               : NULL;
}

static void count(struct application_state *application, struct exchange *exchange,
                  enum application_counter counter)
{
    counters_add(&application->counters, exchange_worker(exchange)->index, counter, 1);
}

static void count_response(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    count(((struct application_counter_filter *)filter)->application, exchange,
          status_class_counter(APPLICATION_1XX, head->status));
}

static void release_application(struct filter *filter, struct exchange *exchange UNUSED)
{
    record_release(&((struct application_counter_filter *)filter)->application->record);
}

static const struct filter_kind counter_filter = {
    .name = "application",
    .on_head = count_response,
    .finish = release_application,
};

/* Returns the application's state, or NULL when memory runs out. */
static struct application_state *note_application(struct exchange *exchange,
                                                  const struct caller *caller)
{
    struct application_state *application = caller->application->state;
    struct application_counter_filter *counter =
        exchange_add_filter(exchange, &counter_filter, sizeof *counter);
    if (!counter)
        return NULL;
    counter->application = application;
    record_hold(&application->record);

    struct request *request = exchange_request(exchange);
    request->application = slice_of(application->record.name);
    request->priority = priority_or(caller->application->config->priority, request->priority);
    exchange_message(exchange)->api_key_field = caller->key_field;
    count(application, exchange, APPLICATION_REQUESTS);
    if (!exchange_is_active(exchange))
        count(application, exchange, APPLICATION_FORBIDDEN);
    return application;
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED, void **state)
{
    const struct route *route = exchange_route(exchange);
    struct request *request = exchange_request(exchange);
    struct caller caller = {0};
    enum end_reason refusal = access_allows(&route->frontend->config->access, &request->client)
                                  ? caller_check(&caller, route, request, false)
                                  : REJECTED_DENIED;
    if (refusal == NOT_ENDED && route->authenticator &&
        !auth_require(exchange, route, request->path))
        refusal = REJECTED_RESOURCES;
    if (refusal == NOT_ENDED)
        ambiguity_check(exchange, route, &caller);
    else
        exchange_end(exchange, refusal);
    if (refusal == REJECTED_NO_KEY)
        exchange_set_error_field(exchange, "WWW-Authenticate", slice_of("Bearer"));

    if (caller.application)
        *state = note_application(exchange, &caller);
    if (!exchange_is_active(exchange))
        return STAGE_ENDED;
    if (caller.application)
        caller_add_limits(&caller, route, exchange);
    return STAGE_NEXT;
}

static void finish(struct exchange *exchange, void *application, struct log_entry *entry UNUSED)
{
    if (exchange_end_reason(exchange) == REJECTED_LIMIT)
        count(application, exchange, APPLICATION_LIMITED);
}

const struct stage_kind access_step = {
    .name = "access",
    .compile = compile,
    .run = run,
    .finish = finish,
    .needs_route = true,
};
