/* Rendezvous hashing: every candidate scores the key, and the highest wins. The score is -weight /
 * ln(u), where u is the hash of key and name as a fraction, which makes each share proportional to
 * its weight. */
#include <math.h>

#include "base/hash.h"
#include "upstream/pick/weighted_list.h"

static double score_of(uint64_t hash, unsigned weight)
{
    return -(double)weight / log(fraction_of(hash));
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct weighted_list *list = (const struct weighted_list *)self;
    uint64_t key_hash = hash_bytes(request->key);
    const struct weighted_entry *best = NULL;
    uint64_t best_hash = 0;
    double best_score = 0;
    ARRAY_EACH (entry, *list) {
        uint64_t hash = hash_pair(key_hash, entry->name_hash);
        if (best && hash < best_hash && entry->weight <= best->weight)
            continue; /* this entry cannot win; skipping it saves nearly every logarithm */
        double score = score_of(hash, entry->weight);
        bool wins = !best || score > best_score || (score == best_score && hash > best_hash);
        if (wins && request->is_usable(request, entry->index)) {
            best = entry;
            best_hash = hash;
            best_score = score;
        }
    }
    return best ? best->index : PICK_NONE;
}

const struct picker_kind rendezvous_picker = {
    .name = "rendezvous",
    .uses_key = true,
    .build = weighted_list_build,
    .pick = pick,
};
