#include "upstream/pool/shared_picker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

struct picker_params {
    const struct picker_kind *kind;
    struct candidates all;
};

static bool start(struct record *record, void *context)
{
    const struct picker_params *params = context;
    struct shared_picker *shared = (struct shared_picker *)record;
    shared->picker = picker_build(params->kind, params->all);
    shared->size = params->all.count;
    return shared->picker != NULL;
}

static void finish(struct record *record)
{
    free(((struct shared_picker *)record)->picker);
}

void shared_pickers_init(struct registry *pickers)
{
    registry_init(pickers, sizeof(struct shared_picker), finish);
}

struct shared_picker *shared_picker_hold(struct registry *pickers, const struct picker_kind *kind,
                                         struct candidates all)
{
    uint64_t digest = 0;
    ARRAY_EACH (candidate, all) {
        digest = hash_seeded(slice_of(candidate->name), hash_pair(digest, candidate->weight));
        digest = hash_seeded(
            slice_of(candidate->address),
            hash_pair(digest, hash_pair(candidate->range.first, candidate->range.last)));
    }
    char name[96];
    snprintf(name, sizeof name, "%p %zu %" PRIx64, (const void *)kind, all.count, digest);
    return registry_hold(pickers, name, start, &(struct picker_params){kind, all});
}
