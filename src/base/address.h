/* Compares and prints socket addresses. Nothing here touches the network. Any thread may call
 * these. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "base/slice.h"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    bool both_families; /* ":port": the IPv6 wildcard, taking IPv4 as well */
};

/* A client's address. IPv4 is held in its mapped form; a client on a Unix socket is all zeros. */
struct ip {
    struct in6_addr bits;
};

/* The two ends of a connection, as reported by the kernel or a PROXY header. */
struct peers {
    struct ip client;
    struct ip local;
    uint16_t client_port;
    uint16_t local_port; /* 0 until the local end has been looked up */
};

struct address_text {
    char string[sizeof(struct sockaddr_un) + sizeof "unix:"];
};

struct ip_text {
    char string[INET6_ADDRSTRLEN];
};

static inline bool address_is_unix(const struct address *address)
{
    return address->any.sa_family == AF_UNIX;
}

bool address_is_loopback(const struct address *address);
socklen_t address_length(const struct address *address);
unsigned address_port(const struct address *address);
void address_set_port(struct address *address, unsigned port);

/* Returns false if the path is too long for a Unix socket. */
bool address_from_path(struct address *address, const char *path);

struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* Whether one connection could match both addresses, so that only one of them can be bound. */
bool address_overlaps(const struct address *a, const struct address *b);

struct ip ip_of(const struct address *address);
struct address address_of(const struct ip *ip, unsigned port);
bool ip_parse(struct slice text, struct ip *ip);
bool ip_is_known(const struct ip *ip);
bool ip_is_v4(const struct ip *ip);
struct ip_text ip_format(const struct ip *ip);
