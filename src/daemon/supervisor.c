#include "daemon/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/address.h"
#include "base/log.h"
#include "base/text.h"

void supervisor_notify(const char *format, ...)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct address address;
    if (!path || (path[0] != '/' && path[0] != '@') || !address_from_path(&address, path))
        return;
    if (path[0] == '@')
        address.local.sun_path[0] = '\0';

    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || sendto(fd, message.data, message.length, MSG_NOSIGNAL, &address.any,
                         offsetof(struct sockaddr_un, sun_path) + strlen(path)) < 0)
        log_error("cannot tell the supervisor at %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    text_free(&message);
}

static uint64_t number_in(const char *variable, uint64_t fallback)
{
    uint64_t number;
    const char *value = getenv(variable);
    return value && slice_to_number(slice_of(value), &number) ? number : fallback;
}

nanos supervisor_watchdog_interval(void)
{
    uint64_t microseconds = number_in("WATCHDOG_USEC", 0);
    bool is_for_us = number_in("WATCHDOG_PID", getpid()) == (uint64_t)getpid();
    return microseconds > 0 && is_for_us
               ? (nanos)MIN(microseconds, DAY / MICROSECOND) * MICROSECOND / 3
               : FOREVER;
}
