/* Tells why each earlier route did not take a request. Only the main thread may call this. */
#pragma once

#include "cli/explain/report.h"

/* Adds the step "route". `request` is as the router saw it, and `chosen` is the router's answer. */
void explain_routes(struct report *report, struct request *request, const struct route *chosen);
