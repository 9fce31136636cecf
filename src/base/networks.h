/* Sets of IP networks, as sorted ranges. IPv4 is held in its mapped form. Any thread may read a set
 * once it is normalised. */
#pragma once

#include "base/address.h"
#include "base/macros.h"

struct network {
    struct ip first;
    struct ip last;
};

typedef ARRAY_OF(struct network) network_set;

struct network_text {
    char string[INET6_ADDRSTRLEN + sizeof "/128"];
};

/* Parses "10.0.0.0/8", "::1", or "unix" for the clients of Unix sockets. Host bits are dropped. */
bool network_parse(struct slice text, struct network *network);
struct network_text network_format(const struct network *network);

/* Sorts the set and drops networks that lie within others. The lookups below require this. */
void networks_normalise(network_set *set);

bool networks_cover(const network_set *set, const struct network *network);

static inline bool networks_contain(const network_set *set, const struct ip *ip)
{
    return set->count > 0 && networks_cover(set, &(struct network){*ip, *ip});
}
