#include "io/socket.h"

#include <errno.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 10
#define KEEPALIVE_PROBES 6

int socket_open(const struct address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool socket_set(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

int socket_close_on_error(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

void socket_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once); /* close regardless */
    close(fd);
}

bool socket_keep_alive(int fd)
{
    return socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS) &&
           socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS) &&
           socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES) &&
           socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}

static bool prepare_tcp(int fd, enum connect_options options)
{
    return socket_set(fd, IPPROTO_TCP, TCP_NODELAY, true) &&
           (!(options & CONNECT_KEEP_ALIVE) || socket_keep_alive(fd)) &&
           (!(options & CONNECT_DELAY_ACK) || socket_set(fd, IPPROTO_TCP, TCP_QUICKACK, false));
}

/* A datagram socket picks its source address as TCP does, but needs no TCP port and sends
 * nothing. */
static bool has_no_source_address(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool lacks = connect(fd, &address->any, address_length(address)) != 0 && errno == EADDRNOTAVAIL;
    close(fd);
    return lacks;
}

int socket_connect(const struct address *address, enum connect_options options)
{
    int fd = socket_open(address);
    if (fd < 0)
        return -1;
    if (!address_is_unix(address) && !prepare_tcp(fd, options))
        return socket_close_on_error(fd);
    if (connect(fd, &address->any, address_length(address)) == 0 || errno == EINPROGRESS)
        return fd;
    /* EADDRNOTAVAIL means either a temporary lack of ports or a host without IPv6. */
    if (errno == EADDRNOTAVAIL)
        errno = has_no_source_address(address) ? ENETUNREACH : EADDRNOTAVAIL;
    return socket_close_on_error(fd);
}

void socket_send_ack(int fd)
{
    /* A failure is harmless: a Unix socket has no ACK, and TCP sends it a little later anyway. */
    (void)socket_set(fd, IPPROTO_TCP, TCP_QUICKACK, true);
}

int socket_error(int fd)
{
    int error = 0;
    socklen_t length = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
}

void socket_traffic(int fd, struct traffic *traffic)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0)
        *traffic = (struct traffic){info.tcpi_bytes_received,
                                    info.tcpi_bytes_sent - info.tcpi_bytes_retrans};
}

/* For a listening socket, the kernel reports the length of its queue in `tcpi_unacked`. */
unsigned socket_backlog(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0)
        return info.tcpi_unacked;
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) != 0;
}

/* For a listening socket, `tcpi_sacked` is the limit of its queue. */
bool socket_backlog_is_full(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
           info.tcpi_unacked >= info.tcpi_sacked;
}

/* Until data is sent, `tcpi_last_data_sent` counts from the end of the TCP handshake. */
nanos socket_time_in_backlog(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    bool is_tcp = getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0;
    return is_tcp ? info.tcpi_last_data_sent * MILLISECOND : 0;
}

size_t socket_unread(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? count : 0;
}

const char *socket_error_text(int error)
{
    switch (error) {
    case ECONNREFUSED:
        return "connection refused";
    case ETIMEDOUT:
        return "timed out connecting";
    case ECONNRESET:
    case EPIPE:
        return "connection reset";
    case EAGAIN:
        return "its queue of connections is full";
    case EADDRNOTAVAIL:
        return "no local port is free";
    case ENOENT:
        return "no such socket";
    default:
        return strerror(error);
    }
}

bool is_descriptor_or_memory_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
           error == ENOSPC;
}

bool is_local_shortage(int error)
{
    return is_descriptor_or_memory_shortage(error) || error == EADDRNOTAVAIL;
}
