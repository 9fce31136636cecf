/* Fuzzes the lines of a state file or of an upgrade. The input is first given a heading and a valid
 * checksum. */
#include "base/hash.h"
#include "cli/model/model.h"
#include "daemon/runtime/state.h"
#include "support/configs.h"
#include "support/fuzz.h"

static const char yaml[] =
    "listeners: {web: {bind: '127.0.0.1:1', mode: http, pool: app, limits: [a, b, c, d]}}\n"
    "pools: {app: {backends: [{name: a, address: '127.0.0.1:2'}, '127.0.0.1:3']}}\n"
    "limits:\n"
    "  a: {key: global, rate: 9/h, algorithm: token_bucket}\n"
    "  b: {key: client_ip, rate: 9/h, algorithm: fixed_window}\n"
    "  c: {key: client_ip, rate: 9/h, algorithm: sliding_window}\n"
    "  d: {key: client_ip, rate: 9/h, algorithm: sliding_log}\n";

static struct slice restore_and_write(struct slice state, struct arena *arena)
{
    static struct config *config;
    if (!config)
        config = config_from(slice_of(yaml), new_text(arena));
    HOLDS(config);
    config->refs++;
    struct model model;
    struct text *written = new_text(arena);
    HOLDS(!state_validate(state) && model_start(&model, config, 0));
    state_restore_inputs(&model.runtime, state);
    state_restore_observations(&model.runtime, state, HOUR);
    state_write(&model.runtime, HOUR, written);
    state_add_checksum(written);
    model_place(model_pool(&model, "app"), slice_of("key"));
    model_finish(&model);
    return text_slice(written);
}

/* Leaves out the usage of limits, which follows the wall clock and so differs between writes. */
static struct slice without_uses(struct slice state, struct arena *arena)
{
    struct text *kept = new_text(arena);
    while (state.length > 0) {
        struct slice line = slice_split(&state, '\n');
        if (!slice_starts_with(line, "use ") && !slice_starts_with(line, "end "))
            text_printf(kept, "%.*s\n", SLICE_ARGS(line));
    }
    return text_slice(kept);
}

/* Each line of the input becomes a block. Wherever the file is then cut, the whole blocks before
 * the cut must be recovered. */
static void check_recovery(struct slice input, struct arena *arena)
{
    struct text *file = new_text(arena);
    struct text *block = new_text(arena);
    size_t cut = hash_bytes(input) % (2 * input.length + 100);
    size_t kept = 0;
    text_add_string(block, STATE_HEADING_OF(STATE_VERSION) "\n");
    for (uint64_t checksum = 0; input.length > 0; text_clear(block)) {
        struct slice line = slice_split(&input, '\n');
        text_add(block, slice_starts_with(line, "end ") ? slice_from(line, 1) : line);
        text_add_string(block, "\n");
        checksum = state_end_block(block, checksum);
        text_add(file, text_slice(block));
        kept = file->length <= cut ? file->length : kept;
    }
    text_truncate(file, MIN(cut, file->length));
    struct slice state = exact_copy(text_slice(file), arena);
    const char *error = state_recover(&state);
    HOLDS(kept == 0 ? error != NULL : !error && state.length == kept);
}

void fuzz(struct slice input, struct arena *arena)
{
    state_validate(input);
    check_recovery(input, arena);
    struct text *state = new_text(arena);
    text_printf(state, STATE_HEADING " %d\n", STATE_VERSION_ONE_BLOCK);
    text_add(state, input);
    state_add_checksum(state);
    struct slice first = restore_and_write(exact_copy(text_slice(state), arena), arena);
    struct slice second = restore_and_write(first, arena);
    HOLDS(slice_equal(without_uses(first, arena), without_uses(second, arena)));
}
