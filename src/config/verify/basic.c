/* Checks an `auth` entry of type basic. */
#include "config/verify/verify.h"

void verify_basic_auth(struct reader *reader UNUSED, struct config *config UNUSED,
                       struct auth_config *auth UNUSED)
{
}
