/* A copy of the overrides, DNS names and limits, as lines of the state. The control thread makes
 * it, in a time that does not depend on the number of accounts. Any one thread may then write it
 * out, whole or as its differences from an earlier copy, and free it. */
#pragma once

#include "daemon/runtime/runtime.h"

/* One override, DNS name or limit. */
struct state_entry {
    struct slice key; /* as it stands after "forget" in the line that removes the entry */
    struct slice lines;
    struct limiter *limiter; /* a limit's accounts, which are held and not copied */
};

struct state_entries {
    struct arena arena;
    ARRAY_OF(struct state_entry) all;
    struct table by_key;
};

/* Leaves out limits whose period is under `min_period`. The copy must be freed even if this fails.
 */
bool state_entries_init(struct state_entries *entries, const struct runtime *runtime,
                        nanos min_period);
void state_entries_free(struct state_entries *entries);

/* In the functions below, `now` is a limit_time. This one writes every entry and every account. */
void state_entries_write(const struct state_entries *entries, nanos now, struct text *out);

/* Writes the same, and makes the limiters track which accounts change afterwards. */
void state_entries_save_all(const struct state_entries *entries, nanos now, struct text *out);

/* Writes the lines that bring a reader of `saved` up to date, or nothing if there is no change.
 * Without `with_accounts`, the accounts that have changed are left for a later call. */
void state_entries_save_changes(const struct state_entries *entries,
                                const struct state_entries *saved, bool with_accounts, nanos now,
                                struct text *out);
