#include "daemon/acme.h"

#include "daemon/daemon.h"

bool daemon_acme_prepare(struct daemon *daemon UNUSED, struct generation *next UNUSED,
                         struct text *errors UNUSED)
{
    return true;
}

void daemon_acme_commit(struct daemon *daemon UNUSED)
{
}

void daemon_acme_start(struct daemon *daemon UNUSED)
{
}

void daemon_acme_stop(struct daemon *daemon UNUSED)
{
}

void daemon_acme_finish(struct daemon *daemon UNUSED)
{
}

void daemon_acme_hand_over(struct daemon *daemon UNUSED)
{
}
