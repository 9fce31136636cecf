/* Tells of the access rules and the limits that a request or a connection meets. Each function adds
 * to the report's latest step. Only the main thread may call these. */
#pragma once

#include "cli/explain/report.h"

void explain_networks(struct report *report, struct request *request, const struct route *route);

/* `admission` may be NULL. */
void explain_limits(struct report *report, const struct route *route,
                    const struct admission *admission);

/* The limits that count by who has signed in. `admission` may be NULL. */
void explain_user_limits(struct report *report, const struct admission *admission);

/* Call this once the auth step has run. */
void explain_auth(struct report *report, struct exchange *exchange, const struct route *route);
