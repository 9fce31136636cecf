/* Speaks systemd's notify protocol, or does nothing without NOTIFY_SOCKET. For the control
 * thread. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

PRINTF_LIKE(1) void supervisor_notify(const char *format, ...);

/* Returns how often to send WATCHDOG=1, with a safety margin, or FOREVER if there is no
 * watchdog. */
nanos supervisor_watchdog_interval(void);
