/* Picks the first usable candidate in the list, so that the last ones can be switched off. */
#include "upstream/pick/weighted_list.h"

static int pick(const struct picker *self, const struct pick_request *request)
{
    ARRAY_EACH (entry, *(const struct weighted_list *)self) {
        if (request->is_usable(request, entry->index))
            return entry->index;
    }
    return PICK_NONE;
}

const struct picker_kind first_picker = {
    .name = "first",
    .depends_on_order = true,
    .has_no_shares = true,
    .weighted_alternative = "smooth_wrr",
    .build = weighted_list_build,
    .pick = pick,
};
