/* `cache warm`: a crawl through the daemon's own listeners, one request at a time. */
#pragma once

#include "cli/command.h"

enum exit_status warm(const struct invocation *invocation);
