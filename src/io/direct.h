/* send and recv without the C library's provision for cancelling a thread, which nothing here does
 * and which costs 2% of a request. The sanitizers watch only the library's own. */
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef EVENKEEL_SANITIZED
#define direct_send send
#define direct_recv recv
#else
static inline ssize_t direct_send(int fd, const void *bytes, size_t length, int flags)
{
    return syscall(SYS_sendto, fd, bytes, length, flags, NULL, 0);
}

static inline ssize_t direct_recv(int fd, void *buffer, size_t size, int flags)
{
    return syscall(SYS_recvfrom, fd, buffer, size, flags, NULL, NULL);
}
#endif
