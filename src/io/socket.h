/* Opens non-blocking TCP and Unix sockets. A failure returns -1 and sets errno. Any thread may call
 * these. */
#pragma once

#include "base/address.h"
#include "base/clock.h"

int socket_open(const struct address *address);
bool socket_set(int fd, int level, int option, int value);

/* Closes `fd` without disturbing errno, and returns -1. */
int socket_close_on_error(int fd);

/* Closes with a reset, so that the peer cannot take it for an orderly end. */
void socket_reset(int fd);

/* Makes the kernel notice a dead peer after about two minutes of silence. */
bool socket_keep_alive(int fd);

enum connect_options {
    CONNECT_DEFAULT = 0,
    CONNECT_KEEP_ALIVE = 1,

    /* Delays the last ACK of the TCP handshake, to send it with the first bytes. The caller must
     * then write or call socket_send_ack, since the server has not yet seen the connection. */
    CONNECT_DELAY_ACK = 2,
};

/* Starts to connect. The socket turns writable when socket_error has the outcome. */
int socket_connect(const struct address *address, enum connect_options options);
void socket_send_ack(int fd);
int socket_error(int fd);

struct traffic {
    uint64_t received;
    uint64_t sent;
};

/* Reads the kernel's byte counts for a TCP socket. Leaves `traffic` unchanged for a Unix socket. */
void socket_traffic(int fd, struct traffic *traffic);

/* How many connections wait to be accepted. For a Unix socket the answer is 0 or 1. */
unsigned socket_backlog(int fd);

/* Whether the kernel is turning away new connections to a listening TCP socket. */
bool socket_backlog_is_full(int fd);

/* How long a connection that was just accepted waited for that; 0 for a Unix socket. */
nanos socket_time_in_backlog(int fd);

/* How many bytes have arrived and are still unread. */
size_t socket_unread(int fd);

/* Describes an error in a few words, for a log line. */
const char *socket_error_text(int error);

/* Whether the error means that this machine ran out of a resource, so the peer is not to blame. */
bool is_local_shortage(int error);

/* Like is_local_shortage, but without a lack of ports, which closing a connection does not cure at
 * once. */
bool is_descriptor_or_memory_shortage(int error);
