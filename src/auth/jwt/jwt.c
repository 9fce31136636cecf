#include "auth/kind.h"

static void start(struct auth_check *check)
{
    auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE, NULL);
}

const struct auth_kind jwt_auth = {.start = start};
