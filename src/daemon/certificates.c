#include "daemon/certificates.h"

#include "daemon/daemon.h"

void certificates_init(struct daemon *daemon)
{
    daemon->certificates.daemon = daemon;
}

void certificates_commit(struct daemon *daemon UNUSED)
{
}

void certificates_finish(struct daemon *daemon UNUSED)
{
}
