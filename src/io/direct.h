/* send and recv as raw system calls. The C library's wrappers support thread cancellation, which
 * evenkeel never uses and which costs 2% of a request. Sanitized builds keep the wrappers, since
 * the sanitizers see only those. Any thread may call these. */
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
