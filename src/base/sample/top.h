/* Sampling by score: give each item a random score, and keep the highest few. With weighted_score
 * that is Efraimidis and Spirakis's A-Res. Two such samples merge by offering one to the other. */
#pragma once

#include "base/sample/reservoir.h"

struct scored {
    double score;
    size_t slot;
};

struct top {
    struct scored *items; /* the caller's, with room for `capacity`; a heap with the lowest first */
    size_t count;
    size_t capacity;
};

/* The logarithm of u^(1/weight), which ranks alike and does not round to 0 or 1. */
double weighted_score(double u, double weight);

/* A quick test that spares most logarithms. It never turns away an item that would be kept. */
static inline bool top_might_take(const struct top *top, double u, double weight)
{
    return top->count < top->capacity || u - 1 > top->items[0].score * weight;
}

/* Where the item goes, or NO_SLOT. Slots are handed out in order until it is full. */
size_t top_offer(struct top *top, double score);

/* Highest first. Nothing more may be offered. */
void top_sort(struct top *top);
