#include "daemon/runtime/state.h"

#include "base/random.h"
#include "pools.h"

#define SEEDS 20

static void write_sealed(const struct model *model, enum state_scope scope, struct text *out)
{
    state_write(&model->runtime, scope, HOUR, out);
    state_add_checksum(out);
    HOLDS(!out->failed);
}

static void make_up_name(struct random *random, char name[8])
{
    static const char letters[] = "ab \t\"\\@:\xc3\xa9";
    size_t length = 1 + random_below(random, 7);
    for (size_t i = 0; i < length; i++)
        name[i] = letters[random_below(random, sizeof letters - 1)];
    name[length] = '\0';
}

static void learn_something(struct runtime *runtime, struct random *random)
{
    char pool[8];
    char name[8];
    make_up_name(random, pool);
    make_up_name(random, name);
    HOLDS(overrides_set(&runtime->overrides, pool, name, random_below(random, DUTY_DISABLED + 1),
                        (int)random_below(random, 1002) - 1));
    struct dns_record record = {0};
    HOLDS(ip_parse(slice_of(random_below(random, 2) ? "127.0.0.9" : "::1"), &record.ip));
    discovery_restore_record(&runtime->discovery, name, record);
    discovery_restore_record(&runtime->discovery, "srv:_a._tcp.test",
                             (struct dns_record){.target = name,
                                                 .port = 1 + random_below(random, UINT16_MAX),
                                                 .priority = random_below(random, UINT16_MAX + 1),
                                                 .weight = random_below(random, UINT16_MAX + 1)});
}

static void make_up_state(uint64_t seed, enum state_scope scope, struct text *out)
{
    struct random random = {seed};
    struct model model;
    const struct pool *pool = start_pool(&model, "balance: round_robin", "123");
    for (unsigned left = 1 + random_below(&random, 12); left > 0; left--) {
        learn_something(&model.runtime, &random);
        place(pool, left, 0);
    }
    model_set_verdict(endpoint_at(pool, random_below(&random, 3)), VERDICT_DOWN);
    write_sealed(&model, scope, out);
    model_finish(&model);
}

static void restore_and_write(struct slice state, enum state_scope scope, struct text *out)
{
    struct model model;
    start_pool(&model, "balance: round_robin", "123");
    state_restore_inputs(&model.runtime, state);
    state_restore_observations(&model.runtime, state, HOUR);
    write_sealed(&model, scope, out);
    model_finish(&model);
}

TEST_TIMES(state_that_is_read_back_is_written_the_same, SEEDS)
{
    enum state_scope scope = _i % 2 ? STATE_FOR_UPGRADE : STATE_FOR_RESTART;
    struct text first = {0};
    struct text second = {0};
    make_up_state(_i, scope, &first);
    ck_assert_ptr_null(state_validate(text_slice(&first)));
    ck_assert((strstr(text_string(&first), "\nhealth ") != NULL) == (scope == STATE_FOR_UPGRADE));
    restore_and_write(text_slice(&first), scope, &second);
    ck_assert_str_eq(text_string(&second), text_string(&first));
    text_free(&first);
    text_free(&second);
}

TEST(every_cut_and_every_flipped_bit_is_noticed)
{
    struct text state = {0};
    make_up_state(1, STATE_FOR_UPGRADE, &state);
    for (size_t i = 0; i < state.length; i++) {
        HOLDS(state_validate((struct slice){state.data, i}));
        for (unsigned bit = 1; bit < 256; bit <<= 1) {
            state.data[i] ^= bit;
            HOLDS(state_validate(text_slice(&state)));
            state.data[i] ^= bit;
        }
    }
    text_free(&state);
}

TEST(a_newer_version_is_told_from_damage)
{
    struct text state = {0};
    text_printf(&state, STATE_HEADING " %d\n", STATE_VERSION + 1);
    state_add_checksum(&state);
    ck_assert_pstr_eq(state_validate(text_slice(&state)), "it is from a newer version of evenkeel");
    text_free(&state);
}

/* As another version might write them, with a sound checksum. */
TEST_TIMES(strange_lines_do_no_harm, SEEDS)
{
    static const char bytes[] = "\n \"\\-09f\0\xff";
    struct random random = {_i};
    struct text state = {0};
    struct text again = {0};
    make_up_state(_i, STATE_FOR_UPGRADE, &state);
    for (size_t i = 0; i < state.length; i += 1 + random_below(&random, 60))
        state.data[i] = bytes[random_below(&random, sizeof bytes - 1)];
    restore_and_write(text_slice(&state), STATE_FOR_UPGRADE, &again);
    ck_assert_ptr_null(state_validate(text_slice(&again)));
    text_free(&state);
    text_free(&again);
}
