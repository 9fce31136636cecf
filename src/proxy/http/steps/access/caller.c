#include "proxy/http/steps/access/caller.h"

#include "proxy/http/steps/limits.h"

enum end_reason caller_check(struct caller *caller, const struct route *route,
                             struct request *request, bool ignores_case)
{
    if (!access_allows(&route->config->access, &request->client))
        return REJECTED_DENIED;
    if (!route->needs_key)
        return NOT_ENDED;

    if (!caller->was_key_sought)
        caller->application =
            applications_identify(route->frontend->applications, request->head, &caller->key_field);
    caller->was_key_sought = true;
    if (!caller->application)
        return REJECTED_NO_KEY;
    return application_is_allowed(caller->application, request, ignores_case) ? NOT_ENDED
                                                                              : REJECTED_FORBIDDEN;
}

bool caller_add_limits(const struct caller *caller, const struct route *route,
                       struct exchange *exchange)
{
    struct request *request = exchange_request(exchange);
    return limits_add(exchange, &route->limits, request) &&
           (!caller->application || limits_add(exchange, &caller->application->limits, request));
}
