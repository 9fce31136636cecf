/* Who is making a request, as far as access rules go. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

struct caller {
    const struct application *application; /* set once some route has needed the API key */
    const char *key_field;                 /* the name of the field that held the key */
    bool was_key_sought;
};

/* Why the route's networks or its need for an API key refuse the request, or NOT_ENDED. */
enum end_reason caller_check(struct caller *caller, const struct route *route,
                             struct request *request, bool ignores_case);

/* Adds the limits of the request's own route and of its application. False if there is no room. */
bool caller_add_limits(const struct caller *caller, const struct route *route,
                       struct exchange *exchange);
