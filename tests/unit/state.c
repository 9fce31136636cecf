#include "daemon/runtime/state.h"

#include "base/random.h"
#include "daemon/runtime/state_entries.h"
#include "pools.h"

#define SEEDS 20

enum scope {
    FOR_RESTART,
    FOR_UPGRADE,
};

static void write_sealed(const struct model *model, enum scope scope, struct text *out)
{
    if (scope == FOR_UPGRADE) {
        state_write(&model->runtime, HOUR, out);
    } else {
        struct state_entries entries;
        HOLDS(state_entries_init(&entries, &model->runtime, MINUTE));
        text_add_string(out, STATE_HEADING_OF(STATE_VERSION) "\n");
        state_entries_save_all(&entries, HOUR, out);
        state_entries_free(&entries);
    }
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
    HOLDS(overrides_set(&runtime->overrides, pool, name,
                        random_below(random, ADMIN_STATE_DISABLED + 1),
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

static void make_up_state(uint64_t seed, enum scope scope, struct text *out)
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

static void restore_and_write(struct slice state, enum scope scope, struct text *out)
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
    enum scope scope = _i % 2 ? FOR_UPGRADE : FOR_RESTART;
    struct text first = {0};
    struct text second = {0};
    make_up_state(_i, scope, &first);
    ck_assert_ptr_null(state_validate(text_slice(&first)));
    ck_assert((strstr(text_string(&first), "\nhealth ") != NULL) == (scope == FOR_UPGRADE));
    restore_and_write(text_slice(&first), scope, &second);
    ck_assert_str_eq(text_string(&second), text_string(&first));
    text_free(&first);
    text_free(&second);
}

TEST_TIMES(every_cut_and_every_flipped_bit_is_noticed, 2)
{
    struct text state = {0};
    make_up_state(1, _i ? FOR_UPGRADE : FOR_RESTART, &state);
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

/* The lines have a valid checksum, as if another version had written them. */
TEST_TIMES(strange_lines_do_no_harm, SEEDS)
{
    static const char bytes[] = "\n \"\\-09f\0\xff";
    struct random random = {_i};
    struct text state = {0};
    struct text again = {0};
    make_up_state(_i, FOR_UPGRADE, &state);
    for (size_t i = 0; i < state.length; i += 1 + random_below(&random, 60))
        state.data[i] = bytes[random_below(&random, sizeof bytes - 1)];
    restore_and_write(text_slice(&state), FOR_UPGRADE, &again);
    ck_assert_ptr_null(state_validate(text_slice(&again)));
    text_free(&state);
    text_free(&again);
}

#define BLOCKS 6

/* A file that grew by appending, and where each of its blocks ends. */
struct history {
    struct text file;
    size_t ends[BLOCKS];
    struct text last; /* the same state as one block */
};

static void change_something(struct runtime *runtime, struct random *random)
{
    if (random_below(random, 2)) {
        struct dns_name *name = CONTAINER_OF(runtime->discovery.names.next, struct dns_name, link);
        name->is_wanted = false;
        discovery_sweep(&runtime->discovery);
    }
    if (random_below(random, 2) && !list_is_empty(&runtime->overrides.all)) {
        const struct override *old =
            CONTAINER_OF(runtime->overrides.all.next, struct override, link);
        HOLDS(overrides_set(&runtime->overrides, old->pool, old->backend, ADMIN_STATE_ENABLED,
                            WEIGHT_AS_IN_FILE));
    }
    learn_something(runtime, random);
}

static void make_up_history(uint64_t seed, struct history *history)
{
    struct random random = {seed};
    struct model model;
    struct state_entries saved = {0};
    struct text block = {0};
    uint64_t checksum = 0;
    start_pool(&model, "balance: round_robin", "123");
    learn_something(&model.runtime, &random);
    text_add_string(&block, STATE_HEADING_OF(STATE_VERSION) "\n");
    for (size_t i = 0; i < BLOCKS; i++) {
        struct state_entries entries;
        change_something(&model.runtime, &random);
        HOLDS(state_entries_init(&entries, &model.runtime, MINUTE));
        state_entries_save_changes(&entries, &saved, true, HOUR, &block);
        checksum = state_end_block(&block, checksum);
        text_add(&history->file, text_slice(&block));
        history->ends[i] = history->file.length;
        text_clear(&block);
        state_entries_free(&saved);
        saved = entries;
    }
    state_entries_save_changes(&saved, &saved, true, HOUR, &block);
    ck_assert_uint_eq(block.length, 0);
    write_sealed(&model, FOR_RESTART, &history->last);
    state_entries_free(&saved);
    text_free(&block);
    model_finish(&model);
}

static void free_history(struct history *history)
{
    text_free(&history->file);
    text_free(&history->last);
}

TEST_TIMES(appended_changes_read_back_as_the_last_state, SEEDS)
{
    struct history history = {0};
    struct text again = {0};
    make_up_history(_i, &history);
    ck_assert_ptr_null(state_validate(text_slice(&history.file)));
    restore_and_write(text_slice(&history.file), FOR_RESTART, &again);
    /* A name that was dropped and learnt again may stand in another place. */
    ck_assert_uint_eq(again.length, history.last.length);
    for (struct slice rest = text_slice(&history.last); rest.length > STATE_END_LINE_LENGTH;) {
        struct slice line = slice_split(&rest, '\n');
        HOLDS(memmem(again.data, again.length, line.data, line.length + 1));
    }
    text_free(&again);
    free_history(&history);
}

TEST(a_cut_loses_only_the_block_that_it_is_in)
{
    struct history history = {0};
    make_up_history(1, &history);
    for (size_t length = 0, whole = 0; length <= history.file.length; length++) {
        struct slice state = {history.file.data, length};
        whole += length == history.ends[whole];
        const char *error = state_recover(&state);
        HOLDS(whole == 0 ? error != NULL : !error && state.length == history.ends[whole - 1]);
    }
    free_history(&history);
}

TEST(a_flipped_bit_is_damage_unless_it_may_be_a_torn_last_write)
{
    struct history history = {0};
    make_up_history(1, &history);
    /* Without its `end` line, the last block but one reads as a part of the last. */
    size_t last_end_line = history.ends[BLOCKS - 2] - STATE_END_LINE_LENGTH - 1;
    for (size_t i = 0; i < history.file.length; i++) {
        struct slice state = text_slice(&history.file);
        history.file.data[i] ^= 4;
        const char *error = state_recover(&state);
        history.file.data[i] ^= 4;
        if (i < last_end_line)
            HOLDS(error);
        else if (i < history.ends[BLOCKS - 2])
            HOLDS(error || state.length == history.ends[BLOCKS - 3]);
        else
            HOLDS(!error && state.length == history.ends[BLOCKS - 2]);
    }
    free_history(&history);
}
