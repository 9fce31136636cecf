/* Checks an `auth` entry of type jwt. */
#include "config/verify/verify.h"

void verify_jwt_auth(struct reader *reader UNUSED, struct config *config UNUSED,
                     struct auth_config *auth UNUSED)
{
}
