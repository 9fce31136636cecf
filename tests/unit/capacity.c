#include "pools.h"

#define RACERS 4
#define TRIES_EACH 100000

static const struct pool *start_with_one_place(struct model *model, const char *settings)
{
    struct config *config = pool_config(settings, "1");
    config->pools.items[0].backends.items[0].max_connections = 1;
    HOLDS(model_start(model, config, 0));
    return model_pool(model, "only");
}

TEST(a_release_hands_its_place_to_the_first_in_the_queue)
{
    struct model model;
    struct loop loop = {0};
    struct selection waiting[2];
    const struct pool *pool = start_with_one_place(&model, "max_queue: 2");
    HOLDS(loop_init(&loop));
    struct lease held = lease_for(pool, 0, 0);
    for (size_t i = 0; i < LENGTH_OF(waiting); i++) {
        selection_init(&waiting[i], &loop, NULL, i);
        ck_assert_int_eq(selection_submit(&waiting[i], pool, 0), SELECTION_WAITS_FOR_CAPACITY);
    }
    lease_release(&held, 0);
    HOLDS(waiting[0].lease.endpoint && !waiting[1].lease.endpoint);
    selection_cancel(&waiting[1], 0);
    selection_cancel(&waiting[0], 0);
    loop_finish(&loop);
    model_finish(&model);
}

struct race {
    const struct pool *pool;
    atomic_uint inside;
    atomic_uint overlaps;
};

static void *race_for_the_place(void *argument)
{
    struct race *race = argument;
    for (unsigned turn = 0; turn < TRIES_EACH; turn++) {
        struct lease lease = lease_for(race->pool, turn, 0);
        if (!lease.endpoint)
            continue;
        race->overlaps += race->inside++ > 0 || lease.endpoint->active > 1;
        race->inside--;
        lease_release(&lease, 0);
    }
    return NULL;
}

TEST(racing_threads_never_share_the_last_place)
{
    struct model model;
    struct race race = {.pool = start_with_one_place(&model, "max_queue: 0")};
    pthread_t racers[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        HOLDS(pthread_create(&racers[i], NULL, race_for_the_place, &race) == 0);
    for (size_t i = 0; i < RACERS; i++)
        pthread_join(racers[i], NULL);
    ck_assert_uint_eq(race.overlaps, 0);
    model_finish(&model);
}
