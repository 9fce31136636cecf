#include "upstream/pick/slots.h"

#include <stdlib.h>

struct picker *slots_build(struct candidates all)
{
    struct slots *slots = calloc(1, sizeof *slots + all.count * sizeof(bool));
    if (!slots)
        return NULL;
    ARRAY_EACH (candidate, all)
        slots->has_weight[slots->count++] = candidate->weight > 0;
    return &slots->picker;
}
