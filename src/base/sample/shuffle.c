#include "base/sample/shuffle.h"

static void swap(char *a, char *b, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

void shuffle(void *items, size_t count, size_t size, struct random *random)
{
    char *bytes = items;
    for (size_t left = count; left > 1; left--)
        swap(bytes + (left - 1) * size, bytes + random_below(random, left) * size, size);
}

static uint32_t value_at(const struct sparse_shuffle *shuffle, uint32_t place)
{
    for (uint32_t newest = shuffle->drawn; newest > 0; newest--) {
        if (shuffle->swaps[newest - 1].place == place)
            return shuffle->swaps[newest - 1].value;
    }
    return place;
}

bool sparse_shuffle_next(struct sparse_shuffle *shuffle, struct random *random, uint32_t *value)
{
    uint32_t front = shuffle->drawn;
    if (front == shuffle->count || front == SPARSE_SHUFFLE_DRAWS)
        return false;
    uint32_t place = front + random_below(random, shuffle->count - front);
    *value = value_at(shuffle, place);
    shuffle->swaps[front].value = value_at(shuffle, front);
    shuffle->swaps[front].place = place;
    shuffle->drawn++;
    return true;
}
