/* systemd's notify protocol. Without NOTIFY_SOCKET it does nothing. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

PRINTF_LIKE(1) void supervisor_notify(const char *format, ...);

/* How often it wants to hear WATCHDOG=1, with a margin; or FOREVER. */
nanos supervisor_watchdog_interval(void);
