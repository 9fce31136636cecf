/* Checks the pool settings that apply only to some balancing algorithms. */
#include <inttypes.h>
#include <stdlib.h>

#include "config/verify/verify.h"

static int by_tier_then_range(const void *left, const void *right)
{
    const struct backend_config *a = *(const struct backend_config *const *)left;
    const struct backend_config *b = *(const struct backend_config *const *)right;
    if (a->backup != b->backup)
        return a->backup - b->backup;
    return (a->range.first > b->range.first) - (a->range.first < b->range.first);
}

static void verify_neighbours(struct reader *reader, const struct backend_config *lower,
                              const struct backend_config *upper)
{
    struct position position = position_of(&upper->section, "range");
    if (upper->range.first <= lower->range.last)
        report_error(reader->problems, position,
                     "this range overlaps the one on %s; give each key to one backend, and "
                     "mark a stand-in 'backup: true'",
                     line_seen_from(position, position_of(&lower->section, "range")).string);
    else if (upper->range.first > lower->range.last + 1 && !upper->backup)
        report_warning(reader->problems, position,
                       "there is a gap: no backend has the keys %" PRIu64 "-%" PRIu64
                       ", so they are refused; widen a range to take them",
                       lower->range.last + 1, upper->range.first - 1);
}

static void verify_ranges(struct reader *reader, const struct pool_config *pool)
{
    bool needs_ranges = pool->balance == &range_picker;
    ARRAY_EACH (backend, pool->backends) {
        if (is_key_set(&backend->section, "range") != needs_ranges)
            report_error(reader->problems, position_of(&backend->section, "range"),
                         needs_ranges
                             ? "this backend has no range; add one, such as 'range: 1-10000'"
                             : "range has no use under this picker; add 'balance: range'");
    }
    if (!needs_ranges || reader->problems->has_error)
        return;
    size_t size = sizeof(const struct backend_config *);
    const struct backend_config **sorted =
        arena_allocate(reader->arena, pool->backends.count, size);
    if (!sorted)
        return;
    for (size_t i = 0; i < pool->backends.count; i++)
        sorted[i] = &pool->backends.items[i];
    qsort(sorted, pool->backends.count, size, by_tier_then_range);
    for (size_t i = 1; i < pool->backends.count; i++) {
        if (sorted[i - 1]->backup == sorted[i]->backup)
            verify_neighbours(reader, sorted[i - 1], sorted[i]);
    }
}

void verify_balance(struct reader *reader, struct pool_config *pool)
{
    static const struct picker_kind *const rings[] = {&ketama_picker, &libmemcached_ring_picker,
                                                      &nginx_ring_picker};
    const struct picker_kind *kind = pool->balance;
    const struct node *written = node_get(pool->section.node, "balance");
    if (written && strcmp(written->text, kind->name) != 0)
        return; /* `balance` is invalid, and has been reported */
    if (kind == &ketama_picker)
        pool->balance = rings[pool->ring];
    else
        refuse_if_set(reader, &pool->section, "ring", "belongs to ketama; add 'balance: ketama'");
    if (pool->bounded_load > 0 && (!kind->uses_key || kind->has_no_shares))
        refuse_if_set(reader, &pool->section, "bounded_load",
                      "needs a hash; use ketama, jump, rendezvous or double_modulo");
    else if (pool->bounded_load > 0 && pool->on_down == ON_DOWN_FAIL)
        refuse_if_set(reader, &pool->section, "bounded_load",
                      "moves keys, which 'on_down: fail' forbids; remove one");
    if (pool->subset > 0 && kind->uses_key)
        refuse_if_set(
            reader, &pool->section, "subset",
            "would have each daemon place keys differently; remove it, or use a picker that "
            "does not hash, such as p2c");
    if (pool->slow_start != FOREVER &&
        (kind->has_no_shares || (kind->uses_key && pool->on_down == ON_DOWN_FAIL)))
        report_warning(
            reader->problems, position_of(&pool->section, "slow_start"),
            "slow_start has no effect, since this pool has no shares to ramp; remove it");
    ARRAY_EACH (backend, pool->backends) {
        if (address_config_is_service(&backend->address) && pool_needs_one_address(pool))
            report_error(reader->problems, backend->address.node->position,
                         "an SRV name stands for several backends in no fixed order, and %s needs "
                         "one; list them, or use ketama or rendezvous",
                         kind->name);
    }
    verify_ranges(reader, pool);
}
