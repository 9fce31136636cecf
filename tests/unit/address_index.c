#include "base/address_index.h"
#include "messages.h"

static struct address random_address(struct random *random)
{
    static const char *const ips[] = {"0.0.0.0", "127.0.0.1", "127.0.0.2", "::", "::1", "1::"};
    static const char *const paths[] = {"/a", "/b"};
    struct address address;
    struct ip ip;
    if (random_below(random, 8) == 0) {
        HOLDS(address_from_path(&address, ONE_OF(random, paths)));
        return address;
    }
    HOLDS(ip_parse(slice_of(ONE_OF(random, ips)), &ip));
    address = address_of(&ip, 80 + random_below(random, 3));
    address.both_families = !ip_is_known(&ip) && random_below(random, 2);
    return address;
}

TEST(the_index_finds_the_same_overlaps_as_comparing_every_pair_of_addresses)
{
    struct random random = {1};
    struct arena arena = {0};
    struct address_index index = {.arena = &arena};
    struct address addresses[300];
    for (size_t i = 0; i < LENGTH_OF(addresses); i++) {
        addresses[i] = random_address(&random);
        struct address_search search = address_index_search(&index, &addresses[i]);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (address_overlaps(&addresses[i], &addresses[earlier]))
                HOLDS(address_search_next(&search) == &addresses[earlier]);
        }
        HOLDS(!address_search_next(&search));
        address_index_add(&index, &addresses[i], &addresses[i]);
    }
    arena_free(&arena);
}
