/* Picks by jump hash. Each candidate owns the slot at its place in the list, even while it is
 * unusable. A key that lands on an unusable slot jumps again, so no other key moves. */
#include "upstream/pick/jump.h"

#include "base/hash.h"
#include "upstream/pick/slots.h"

#define MAX_JUMPS 32

int32_t jump_hash(uint64_t key, int32_t buckets)
{
    int64_t bucket = 0;
    for (int64_t next = 0; next < buckets;) {
        bucket = next;
        key = key * 2862933555777941757ULL + 1;
        next = (int64_t)((double)(bucket + 1) * (0x1p31 / (double)((key >> 33) + 1)));
    }
    return (int32_t)bucket;
}

/* The fallback for when nearly all slots are unusable. It still spreads keys evenly, and gives each
 * key a fixed order of slots. */
static int highest_usable_slot(const struct slots *slots, const struct pick_request *request,
                               uint64_t key_hash)
{
    int best = PICK_NONE;
    uint64_t best_score = 0;
    for (int slot = 0; slot < slots->count; slot++) {
        uint64_t score = hash_pair(key_hash, MAX_JUMPS + slot);
        if (score >= best_score && slot_is_usable(slots, request, slot)) {
            best = slot;
            best_score = score;
        }
    }
    return best;
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct slots *slots = (const struct slots *)self;
    uint64_t key_hash = hash_bytes(request->key);
    for (int jump = 0; jump < MAX_JUMPS && slots->count > 0; jump++) {
        int slot = jump_hash(jump == 0 ? key_hash : hash_pair(key_hash, jump), slots->count);
        if (slot_is_usable(slots, request, slot))
            return slot;
    }
    return highest_usable_slot(slots, request, key_hash);
}

const struct picker_kind jump_picker = {
    .name = "jump",
    .uses_key = true,
    .depends_on_order = true,
    .weighted_alternative = "rendezvous",
    .why_keys_move =
        "jump places by position in the list; keep a leaving backend's line with "
        "'weight: 0' or give its line to a new backend, and add others only at the end",
    .build = slots_build,
    .pick = pick,
};
