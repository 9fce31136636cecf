/* Checks the routes that several files add to one listener, each for its own site. */
#pragma once

#include "config/listener_config.h"
#include "config/setting.h"

/* Warns of a route that lacks its site's host, and so takes the requests of later sites. */
void verify_sites(struct reader *reader, const struct listener_config *listener);
