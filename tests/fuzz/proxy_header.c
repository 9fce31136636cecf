/* Fuzzes both versions of the PROXY header. */
#include "io/proxy_header.h"

#include "support/fuzz.h"

static bool are_same(const struct peers *a, const struct peers *b)
{
    return IN6_ARE_ADDR_EQUAL(&a->client.bits, &b->client.bits) &&
           IN6_ARE_ADDR_EQUAL(&a->local.bits, &b->local.bits) && a->client_port == b->client_port &&
           a->local_port == b->local_port;
}

static void check_round_trip(enum proxy_version version, const struct peers *peers)
{
    struct proxy_header header = proxy_header_format(version, peers);
    struct slice written = {header.bytes, header.length};
    struct peers again = {0};
    HOLDS(header.length < sizeof header.bytes);
    HOLDS(proxy_header_parse(&written, &again) == PROXY_COMPLETE && written.length == 0);
    HOLDS(are_same(&again, ip_is_known(&peers->client) ? peers : &(struct peers){0}));
}

void fuzz(struct slice input, struct arena *arena)
{
    struct slice rest = input;
    struct peers peers = {0};
    enum proxy_parse_status status = proxy_header_parse(&rest, &peers);
    size_t used = input.length - rest.length;
    HOLDS(status != PROXY_INCOMPLETE || input.length < PROXY_MAX_HEADER);
    HOLDS(status == PROXY_COMPLETE || (used == 0 && are_same(&peers, &(struct peers){0})));

    struct cutter cutter = cutter_of(input, arena);
    for (struct slice prefix; next_prefix(&cutter, &prefix);) {
        struct peers early = {0};
        enum proxy_parse_status early_status = proxy_header_parse(&prefix, &early);
        if (early_status == PROXY_INCOMPLETE)
            HOLDS(status != PROXY_COMPLETE || cutter.offset < used);
        else
            HOLDS(early_status == status && are_same(&early, &peers) &&
                  cutter.offset - prefix.length == used);
    }
    check_round_trip(PROXY_V1, &peers);
    check_round_trip(PROXY_V2, &peers);
}
