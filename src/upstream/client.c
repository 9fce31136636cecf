#include "upstream/client.h"

#include "base/macros.h"

static const struct peers *given_peers(void *peers)
{
    return peers;
}

static bool has_no_spare(void *peers UNUSED)
{
    return false;
}

static void do_nothing(void *peers UNUSED)
{
}

struct upstream_client upstream_client_absent(struct peers *peers)
{
    static const struct upstream_client_kind absent = {given_peers, has_no_spare, do_nothing,
                                                       do_nothing};
    return (struct upstream_client){&absent, peers};
}
