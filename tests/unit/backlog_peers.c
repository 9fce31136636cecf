#include "io/backlog_peers.h"

#include <poll.h>

#include "io/socket.h"
#include "unit.h"

static struct ip ip(const char *text)
{
    struct ip parsed;
    HOLDS(ip_parse(slice_of(text), &parsed));
    return parsed;
}

static int bound_to(struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    socklen_t length = address_length(address);
    HOLDS(fd >= 0 && bind(fd, &address->any, length) == 0);
    HOLDS(getsockname(fd, &address->any, &length) == 0);
    return fd;
}

static void connect_from(const char *source, int listener, uint16_t port)
{
    struct ip from = ip(source);
    struct ip to = ip("127.0.0.1");
    struct address client = address_of(&from, 0);
    struct address server = address_of(&to, port);
    unsigned before = socket_backlog(listener);
    HOLDS(connect(bound_to(&client), &server.any, address_length(&server)) == 0);
    while (socket_backlog(listener) == before)
        poll(NULL, 0, 1);
}

/* The second time, the listener is an IPv6 socket that takes IPv4 clients. */
TEST_TIMES(only_connections_that_wait_on_the_ports_count, 2)
{
    struct ip loopback = ip("127.0.0.1");
    struct ip crowd = ip("127.0.1.1");
    struct address address = address_of(&loopback, 0);
    if (_i == 1)
        address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = loopback.bits};
    struct address other_address = address;
    int listener = bound_to(&address);
    int other_listener = bound_to(&other_address);
    uint16_t port = address_port(&address);
    HOLDS(listen(listener, 2) == 0 && listen(other_listener, 2) == 0);

    connect_from("127.0.1.2", other_listener, address_port(&other_address));
    connect_from("127.0.1.2", listener, port);
    HOLDS(!backlog_has_only(&crowd, port, port));
    HOLDS(accept(listener, NULL, NULL) >= 0);
    connect_from("127.0.1.1", listener, port);
    HOLDS(backlog_has_only(&crowd, port, port));
    HOLDS(!backlog_has_only(&loopback, port, port));
    HOLDS(!socket_backlog_is_full(listener));

    connect_from("127.0.1.2", listener, port);
    HOLDS(!backlog_has_only(&crowd, port, port));
    HOLDS(socket_backlog_is_full(listener));
}
