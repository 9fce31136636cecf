/* Says which addresses count as one client when connections are shared out. Any thread may call
 * this. */
#pragma once

#include <string.h>

#include "base/address.h"

/* A client is one IPv4 address or one IPv6 /64, since a subscriber can choose any address of a /64.
 * All the clients of Unix sockets have the key 0. */
static inline uint64_t client_key_of(const struct ip *ip)
{
    uint64_t key;
    memcpy(&key, ip->bits.s6_addr + (ip_is_v4(ip) ? sizeof key : 0), sizeof key);
    return key;
}
