/* Who may call what: networks, API keys and their paths. */
#include "proxy/http/steps/access/ambiguity.h"

static void identify_application(struct exchange *exchange)
{
    if (exchange->key.was_sought)
        return;
    exchange->key.was_sought = true;
    exchange->key.owner = applications_identify(exchange->frontend->applications, &exchange->head,
                                                &exchange->key.header);
}

enum end_reason guard_verdict(struct exchange *exchange, const struct route *route,
                              struct request *request, bool ignores_case)
{
    if (!access_allows(&route->config->access, &request->client))
        return REJECTED_DENIED;
    if (!route->needs_key)
        return NOT_ENDED;
    identify_application(exchange);
    exchange->application = exchange->key.owner;
    if (!exchange->application)
        return REJECTED_NO_KEY;
    return application_is_allowed(exchange->application, request, ignores_case)
               ? NOT_ENDED
               : REJECTED_FORBIDDEN;
}

void guard_request(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    enum end_reason verdict = access_allows(&exchange->frontend->config->access, &request->client)
                                  ? guard_verdict(exchange, exchange->route, request, false)
                                  : REJECTED_DENIED;
    if (verdict == NOT_ENDED)
        verdict = ambiguity_check(exchange);
    exchange_end(exchange, verdict);
    if (!exchange->application)
        return;
    unsigned worker = exchange_worker(exchange)->index;
    request->application = slice_of(exchange->application->config->section.name);
    application_count(exchange->application, worker, APPLICATION_REQUESTS);
    if (verdict != NOT_ENDED)
        application_count(exchange->application, worker, APPLICATION_FORBIDDEN);
}
