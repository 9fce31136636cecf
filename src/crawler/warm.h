/* `evenkeel cache warm`: fills a cache by crawling a site through the daemon's own listeners, one
 * request at a time. It runs on the main thread. */
#pragma once

#include "cli/command.h"

enum exit_status warm(const struct invocation *invocation);
