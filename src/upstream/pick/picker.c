#include "upstream/pick/picker.h"

size_t total_weight_of(struct candidates all)
{
    size_t total = 0;
    ARRAY_EACH (candidate, all)
        total += candidate->weight;
    return total;
}

struct picker *picker_build(const struct picker_kind *kind, struct candidates all)
{
    struct picker *picker = kind->build(all);
    if (picker)
        picker->kind = kind;
    return picker;
}

bool any_is_usable(const struct pick_request *request, const int *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (request->is_usable(request, indexes[i]))
            return true;
    }
    return false;
}
