/* This relay copies bytes between each client and a new connection to the origin, and parses
 * nothing, so its cost is the floor for a proxy. It closes both sockets when either ends.
 * usage: bare-relay PORT ORIGIN_PORT copy|splice */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_FDS 65536
#define MAX_EVENTS 256
#define PIPE_SIZE (1 << 20)

/* A side is one socket, with the bytes that were read from it and are not yet sent on. */
struct side {
    bool is_open, is_readable, has_hung_up;
    int peer;
    int pipe[2];
    char *saved;
    size_t unsent;
};

static struct side sides[MAX_FDS];
static char buffer[65536];
static bool is_splicing;
static int epoll_fd;

static int checked(int result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(EXIT_FAILURE);
    }
    return result;
}

static struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int new_socket(void)
{
    int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    return fd;
}

static void watch(int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};
    checked(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void open_side(int fd, int peer)
{
    if (fd >= MAX_FDS) {
        fputs("too many connections\n", stderr);
        exit(EXIT_FAILURE);
    }
    sides[fd] = (struct side){.is_open = true, .peer = peer};
    if (is_splicing) {
        checked(pipe2(sides[fd].pipe, O_NONBLOCK), "pipe2");
        checked(fcntl(sides[fd].pipe[0], F_SETPIPE_SZ, PIPE_SIZE), "F_SETPIPE_SZ");
    }
    watch(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
}

static void close_side(int fd)
{
    if (is_splicing) {
        close(sides[fd].pipe[0]);
        close(sides[fd].pipe[1]);
    }
    free(sides[fd].saved);
    sides[fd] = (struct side){0};
    close(fd);
}

static void accept_clients(int listener, const struct sockaddr_in *origin)
{
    int client;
    while ((client = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        int server = new_socket();
        if (connect(server, (const struct sockaddr *)origin, sizeof *origin) < 0 &&
            errno != EINPROGRESS)
            checked(-1, "connect");
        open_side(client, server);
        open_side(server, client);
    }
}

/* The result is false if the peer's socket has failed. */
static bool send_on(struct side *from)
{
    const char *bytes = from->saved ? from->saved : buffer;
    ssize_t sent =
        is_splicing ? splice(from->pipe[0], NULL, from->peer, NULL, from->unsent, SPLICE_F_NONBLOCK)
                    : send(from->peer, bytes, from->unsent, 0);
    if (sent < 0 && errno != EAGAIN)
        return false;
    size_t done = sent < 0 ? 0 : (size_t)sent;
    from->unsent -= done;
    char *rest = NULL;
    if (from->unsent > 0 && !is_splicing) {
        rest = malloc(from->unsent);
        if (!rest)
            return false;
        memcpy(rest, bytes + done, from->unsent);
    }
    free(from->saved);
    from->saved = rest;
    return true;
}

/* The result is false if the connection is over. */
static bool relay_from(int fd)
{
    struct side *from = &sides[fd];
    if (from->unsent > 0 && !send_on(from))
        return false;
    while (from->is_readable && from->unsent == 0) {
        ssize_t got = is_splicing
                          ? splice(fd, NULL, from->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK)
                          : recv(fd, buffer, sizeof buffer, 0);
        if (got <= 0) {
            from->is_readable = false;
            return got < 0 && errno == EAGAIN;
        }
        /* A short recv has emptied the socket, so another call would only fail. */
        from->is_readable = is_splicing || from->has_hung_up || (size_t)got == sizeof buffer;
        from->unsent = (size_t)got;
        if (!send_on(from))
            return false;
    }
    return true;
}

static void handle(int fd, uint32_t events)
{
    struct side *side = &sides[fd];
    if (!side->is_open)
        return;
    side->is_readable |= (events & ~EPOLLOUT) != 0;
    side->has_hung_up |= (events & EPOLLRDHUP) != 0;
    if (!relay_from(fd) || ((events & EPOLLOUT) && !relay_from(side->peer))) {
        close_side(side->peer);
        close_side(fd);
    }
}

int main(int count, char **arguments)
{
    if (count != 4) {
        fputs("usage: bare-relay PORT ORIGIN_PORT copy|splice\n", stderr);
        return EXIT_FAILURE;
    }
    struct sockaddr_in address = loopback(arguments[1]);
    struct sockaddr_in origin = loopback(arguments[2]);
    is_splicing = strcmp(arguments[3], "splice") == 0;
    signal(SIGPIPE, SIG_IGN);
    epoll_fd = checked(epoll_create1(0), "epoll_create1");
    int listener = new_socket();
    checked(bind(listener, (const struct sockaddr *)&address, sizeof address), "bind");
    checked(listen(listener, SOMAXCONN), "listen");
    watch(listener, EPOLLIN);
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int ready = epoll_wait(epoll_fd, events, MAX_EVENTS, -1);
        for (int i = 0; i < ready; i++) {
            if (events[i].data.fd == listener)
                accept_clients(listener, &origin);
            else
                handle(events[i].data.fd, events[i].events);
        }
    }
}
