/* Turns a listener's nested routes into one ordered list. Runs on the loading thread. */
#pragma once

#include "config/setting.h"

/* Names the listener's routes, and fills `routes` from `written_routes`. Each inner route comes
 * before its outer route, which takes the requests that are left. Call this before the references
 * are resolved. */
void flatten_routes(struct reader *reader, struct listener_config *listener);
