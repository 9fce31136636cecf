/* Sampling by score: each item gets a random score, and the highest few are kept. With
 * weighted_score this is Efraimidis and Spirakis's A-Res. To merge two samples, offer the items of
 * one to the other. One thread at a time may use a sample. */
#pragma once

#include "base/sample/reservoir.h"

struct scored {
    double score;
    size_t slot;
};

struct top {
    struct scored *items; /* the caller's array of `capacity` items, kept as a min-heap */
    size_t count;
    size_t capacity;
};

/* Returns the logarithm of u^(1/weight), which sorts the same but does not round to 0 or 1. */
double weighted_score(double u, double weight);

/* A quick test that avoids most logarithms. It never rejects an item that would be kept. */
static inline bool top_might_take(const struct top *top, double u, double weight)
{
    return top->count < top->capacity || u - 1 > top->items[0].score * weight;
}

/* Returns the item's slot, or NO_SLOT. Slots are assigned in order until the sample is full. */
size_t top_offer(struct top *top, double score);

/* Sorts the items, highest score first. No item may be offered afterwards. */
void top_sort(struct top *top);
