/* Smooth weighted round robin, in nginx's order: at each turn every score grows by its weight, and
 * the highest wins and loses the total.
 *
 * Candidates of equal weight always win in listed order, so only the next of each such group has to
 * be compared. That builds the order in turns x groups steps, not turns x candidates. */
#include <stdlib.h>

#include "upstream/pick/rotation.h"

#define MAX_TURNS 250000

struct wrr_entry {
    int index;
    unsigned weight;
};

struct group {
    const struct wrr_entry *first;
    const struct wrr_entry *next;
    const struct wrr_entry *end;
    int64_t score; /* of `next` */
};

static unsigned common_divisor(unsigned a, unsigned b)
{
    while (b != 0) {
        unsigned remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* Lists the candidates that have weight. Reduces the weights to lowest terms, and scales them down
 * if their total would be over about MAX_TURNS. */
static size_t list_entries(struct candidates all, struct wrr_entry *entries)
{
    unsigned divisor = 0;
    uint64_t total = 0;
    ARRAY_EACH (candidate, all) {
        divisor = common_divisor(candidate->weight, divisor);
        total += candidate->weight;
    }
    if (divisor == 0)
        return 0;
    double scale = MAX((double)divisor, (double)total / MAX_TURNS);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        unsigned weight = all.items[i].weight;
        if (weight > 0)
            entries[count++] = (struct wrr_entry){(int)i, MAX(1, (unsigned)(weight / scale + 0.5))};
    }
    return count;
}

static int by_weight_then_place(const void *left, const void *right)
{
    const struct wrr_entry *a = left;
    const struct wrr_entry *b = right;
    return a->weight != b->weight ? (int)a->weight - (int)b->weight : a->index - b->index;
}

static size_t form_groups(struct wrr_entry *entries, size_t count, struct group *groups)
{
    qsort(entries, count, sizeof *entries, by_weight_then_place);
    size_t group_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || entries[i].weight != entries[i - 1].weight)
            groups[group_count++] = (struct group){.first = &entries[i], .next = &entries[i]};
        groups[group_count - 1].end = &entries[i + 1];
    }
    return group_count;
}

static int next_turn(struct group *groups, size_t group_count, size_t total)
{
    struct group *best = groups;
    for (struct group *group = groups; group < groups + group_count; group++) {
        group->score += group->next->weight;
        if (group->score > best->score ||
            (group->score == best->score && group->next->index < best->next->index))
            best = group;
    }
    int winner = best->next->index;
    if (++best->next == best->end) {
        best->next = best->first;
        best->score -= (int64_t)total;
    }
    return winner;
}

static struct picker *schedule(struct candidates all, struct wrr_entry *entries,
                               struct group *groups)
{
    size_t count = list_entries(all, entries);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += entries[i].weight;
    struct rotation *rotation = rotation_create(all, total);
    if (!rotation)
        return NULL;
    size_t group_count = form_groups(entries, count, groups);
    while (rotation->length < total)
        rotation->turns[rotation->length++] = next_turn(groups, group_count, total);
    return &rotation->picker;
}

static struct picker *build(struct candidates all)
{
    struct wrr_entry *entries = calloc(all.count + 1, sizeof *entries);
    struct group *groups = calloc(all.count + 1, sizeof *groups);
    struct picker *picker = entries && groups ? schedule(all, entries, groups) : NULL;
    free(entries);
    free(groups);
    return picker;
}

const struct picker_kind smooth_wrr_picker = {
    .name = "smooth_wrr",
    .build = build,
    .pick = rotation_pick,
};
