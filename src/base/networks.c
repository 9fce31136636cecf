#include "base/networks.h"

#include <stdio.h>
#include <stdlib.h>

#define BITS 128
#define MAPPED_BITS 96

bool network_parse(struct slice text, struct network *network)
{
    *network = (struct network){0};
    if (slice_is(text, "unix"))
        return true;
    bool has_length = memchr(text.data, '/', text.length);
    struct slice address = slice_split(&text, '/');
    uint64_t fixed = memchr(address.data, ':', address.length) ? 0 : MAPPED_BITS;
    uint64_t length = BITS - fixed;
    if (!ip_parse(address, &network->first) || (has_length && !slice_to_number(text, &length)) ||
        length > BITS - fixed)
        return false;
    network->last = network->first;
    for (uint64_t bit = fixed + length; bit < BITS; bit++) {
        network->first.bits.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
        network->last.bits.s6_addr[bit / 8] |= 0x80 >> bit % 8;
    }
    if (!ip_is_known(&network->first) && ip_is_known(&network->last))
        network->first.bits = in6addr_loopback; /* all zeros is a Unix client */
    return true;
}

struct network_text network_format(const struct network *network)
{
    struct network_text text = {"unix"};
    struct ip first = network->first;
    if (IN6_IS_ADDR_LOOPBACK(&first.bits) && !IN6_IS_ADDR_LOOPBACK(&network->last.bits))
        first = (struct ip){0};
    int length = ip_is_v4(&first) ? BITS - MAPPED_BITS : BITS;
    for (size_t i = 0; i < BITS / 8; i++)
        length -= __builtin_popcount(first.bits.s6_addr[i] ^ network->last.bits.s6_addr[i]);
    if (ip_is_known(&network->last))
        snprintf(text.string, sizeof text.string, "%s/%hhu",
                 ip_is_known(&first) ? ip_format(&first).string : "::", (unsigned char)length);
    return text;
}

/* IPv4 networks sort before all others, so that ::/0 does not contain them. The first address gives
 * the family, because an IPv6 range such as ::/80 ends at an IPv4-mapped address. */
static int compare_families(const struct network *a, const struct network *b)
{
    return ip_is_v4(&b->first) - ip_is_v4(&a->first);
}

static int compare_starts(const struct network *a, const struct network *b)
{
    int order = compare_families(a, b);
    return order != 0 ? order : memcmp(&a->first, &b->first, sizeof a->first);
}

static int compare_ends(const struct network *a, const struct network *b)
{
    int order = compare_families(a, b);
    return order != 0 ? order : memcmp(&a->last, &b->last, sizeof a->last);
}

static int by_start_then_size(const void *left, const void *right)
{
    const struct network *a = left;
    const struct network *b = right;
    int order = compare_starts(a, b);
    return order != 0 ? order : compare_ends(b, a);
}

/* Two networks are either nested or disjoint, so there are no partial overlaps to merge. */
void networks_normalise(network_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->items, set->count, sizeof *set->items, by_start_then_size);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++) {
        if (compare_ends(&set->items[i], &set->items[kept - 1]) > 0)
            set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

bool networks_cover(const network_set *set, const struct network *network)
{
    size_t low = 0;
    size_t high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_starts(&set->items[middle], network) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && compare_ends(network, &set->items[low - 1]) <= 0;
}
