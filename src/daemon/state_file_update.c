#include "daemon/state_file_update.h"

#include "daemon/runtime/state.h"
#include "daemon/state_file_io.h"

/* A file this small is one page on the disk, so replacing it writes no more than appending would.
 */
#define SMALL_FILE_SIZE 4096

/* The file is replaced before it grows to more than this many times its first block. */
#define MAX_GROWTH 2

/* Returns false if the file must be replaced instead. */
static bool append_changes(const char *path, struct saved_state *saved,
                           const struct state_entries *entries, bool with_accounts, nanos now)
{
    struct text block = {0};
    state_entries_save_changes(entries, &saved->entries, with_accounts, now, &block);
    bool has_changes = block.length > 0;
    uint64_t checksum = has_changes ? state_end_block(&block, saved->checksum) : saved->checksum;
    size_t size = saved->size + block.length;
    bool should_replace = has_changes && (saved->size <= SMALL_FILE_SIZE ||
                                          size > MAX_GROWTH * saved->first_block_size);
    bool is_done = !block.failed && !should_replace &&
                   state_file_append(path, saved->size, saved->checksum, text_slice(&block));
    saved->size = size;
    saved->checksum = checksum;
    text_free(&block);
    return is_done;
}

static bool replace_file(const char *path, struct saved_state *saved,
                         const struct state_entries *entries, nanos now, struct text *reason)
{
    struct text block = {0};
    text_add_string(&block, STATE_HEADING_OF(STATE_VERSION) "\n");
    state_entries_save_all(entries, now, &block);
    saved->checksum = state_end_block(&block, 0);
    saved->size = saved->first_block_size = block.length;
    if (block.failed)
        text_add_string(reason, "out of memory");
    bool is_done = !block.failed && state_file_write(path, text_slice(&block), reason);
    text_free(&block);
    return is_done;
}

bool state_file_update(const char *path, struct saved_state *saved, struct state_entries *entries,
                       bool with_accounts, nanos now, struct text *reason)
{
    bool is_done = (saved->size > 0 && append_changes(path, saved, entries, with_accounts, now)) ||
                   replace_file(path, saved, entries, now, reason);
    state_entries_free(&saved->entries);
    saved->entries = *entries;
    *entries = (struct state_entries){0};
    if (!is_done) {
        state_entries_free(&saved->entries);
        *saved = (struct saved_state){0};
    }
    return is_done;
}
