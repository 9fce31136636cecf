#include "auth/kind.h"

void auth_check_pass(struct auth_check *check, const struct identity *identity)
{
    struct arena *arena = check->message->request.arena;
    check->is_done = true;
    check->refusal = NOT_ENDED;
    check->identity = identity_copy(identity, arena);
    if (arena->failed)
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
}
