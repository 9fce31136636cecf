/* Picks by the key's hash modulo all candidates. If that candidate is unusable, picks by a second
 * hash modulo the usable ones. */
#include "base/hash.h"
#include "upstream/pick/slots.h"

#define SECOND_SEED 1

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct slots *slots = (const struct slots *)self;
    if (slots->count == 0)
        return PICK_NONE;
    int home = (int)(hash_bytes(request->key) % slots->count);
    if (slot_is_usable(slots, request, home))
        return home;

    uint64_t open = 0;
    for (int slot = 0; slot < slots->count; slot++)
        open += slot_is_usable(slots, request, slot);
    uint64_t wanted = open > 0 ? hash_seeded(request->key, SECOND_SEED) % open : 0;
    int found = PICK_NONE; /* the last usable slot will do, if some have just become unusable */
    for (int slot = 0; slot < slots->count; slot++) {
        if (!slot_is_usable(slots, request, slot))
            continue;
        found = slot;
        if (wanted-- == 0)
            break;
    }
    return found;
}

const struct picker_kind double_modulo_picker = {
    .name = "double_modulo",
    .uses_key = true,
    .depends_on_order = true,
    .weighted_alternative = "rendezvous",
    .why_keys_move = "double_modulo places by position and by the length of the list; keep a "
                     "leaving backend's line with 'weight: 0', or use rendezvous, which moves only "
                     "what it must",
    .build = slots_build,
    .pick = pick,
};
