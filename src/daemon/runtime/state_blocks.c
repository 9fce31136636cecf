/* A state is a series of blocks. Each ends in a line with its checksum, which is seeded with the
 * checksum of the block before, so that a block is only accepted in its own place. */
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "daemon/runtime/state.h"

uint64_t state_end_block(struct text *block, uint64_t previous)
{
    uint64_t checksum = hash_seeded(text_slice(block), previous);
    text_printf(block, "end %016" PRIx64 "\n", checksum);
    return checksum;
}

void state_add_checksum(struct text *state)
{
    state_end_block(state, 0);
}

/* Verifies a block. `checksum` holds the previous block's checksum, and receives this block's. */
static bool is_sound(struct slice block, uint64_t *checksum)
{
    if (block.length < STATE_END_LINE_LENGTH)
        return false;
    size_t length = block.length - STATE_END_LINE_LENGTH;
    *checksum = hash_seeded((struct slice){block.data, length}, *checksum);
    char line[STATE_END_LINE_LENGTH + 1];
    snprintf(line, sizeof line, "end %016" PRIx64 "\n", *checksum);
    return slice_is(slice_from(block, length), line);
}

/* Takes everything up to the end of the next `end` line, or all that is left. */
static struct slice take_block(struct slice *rest)
{
    const char *end = memmem(rest->data, rest->length, "\nend ", sizeof "\nend " - 1);
    struct slice block = *rest;
    if (end)
        block.length = MIN(block.length, (size_t)(end + 1 - block.data) + STATE_END_LINE_LENGTH);
    *rest = slice_from(*rest, block.length);
    return block;
}

const char *state_recover(struct slice *state)
{
    enum file_kind kind = state_kind_of(*state);
    if (kind != FILE_OURS)
        return kind == FILE_NEWER ? "it is from a newer version of evenkeel"
                                  : "it is not a state file";
    struct slice rest = *state;
    struct slice heading = slice_split(&rest, '\n');
    if (rest.length < STATE_END_LINE_LENGTH)
        return state->length == 0 ? "it is empty" : "it is cut short";
    uint64_t checksum = 0;
    if (slice_is(heading, STATE_HEADING_OF(STATE_VERSION_ONE_BLOCK)))
        return is_sound(*state, &checksum) ? NULL : "its checksum is wrong";
    for (rest = *state; rest.length > 0;) {
        struct slice block = take_block(&rest);
        if (is_sound(block, &checksum))
            continue;
        /* A crash cannot tear the first block, which is renamed into place, nor one that another
         * block follows, since each is synced before the next is written. */
        if (block.data == state->data || rest.length > 0)
            return "its checksum is wrong";
        state->length -= block.length;
    }
    return NULL;
}

const char *state_validate(struct slice state)
{
    struct slice whole = state;
    const char *error = state_recover(&whole);
    return error || whole.length == state.length ? error : "it is cut short";
}
