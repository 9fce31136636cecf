#include "auth/kind.h"

void auth_check_pass(struct auth_check *check, const struct identity *identity)
{
    struct arena *arena = check->message->request.arena;
    check->is_done = true;
    check->refusal = NOT_ENDED;
    check->identity =
        (struct identity){ARENA_JOIN(arena, identity->user), ARENA_JOIN(arena, identity->claims),
                          ARENA_JOIN(arena, identity->cache_key)};
    if (arena->failed)
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
}
