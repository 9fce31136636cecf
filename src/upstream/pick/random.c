/* Any usable candidate, each as likely as another. */
#include "upstream/pick/lineup.h"

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct lineup *lineup = (const struct lineup *)self;
    struct sparse_shuffle shuffle;
    sparse_shuffle_start(&shuffle, lineup->count);
    const struct lineup_entry *entry = lineup_draw(lineup, request, &shuffle, NULL);
    return entry ? entry->index : PICK_NONE;
}

const struct picker_kind random_picker = {
    .name = "random",
    .weighted_alternative = "weighted_random",
    .build = lineup_build,
    .pick = pick,
};
