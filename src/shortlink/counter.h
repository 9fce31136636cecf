/* The counter that gives codes in sequence: 0 to 9, A to Z, a to z, 10, and so on. It does no I/O.
 * Any thread may call these. */
#pragma once

#include "config/cache_links_config.h"
#include "shortlink/code.h"

/* How many codes are reserved at a time, and so the most that a crash skips. */
#define COUNTER_BATCH 100

/* The numbers that one daemon gives. */
struct counter_sequence {
    uint64_t first;
    unsigned modulus;
    unsigned residue;
};

struct link_counter {
    bool is_used;      /* whether the table has ever had a code from a counter */
    uint64_t next;     /* no lower number is given any more */
    uint64_t reserved; /* what the file holds: `next` starts here after a crash */
};

struct counter_sequence counter_sequence_of(const struct links_config *config);

/* Whether a counter can give `code`, in any sequence. */
bool is_counter_code(struct slice code);

/* Takes the next code, and reserves another batch if need be. The caller must save `reserved`
 * before it shows the code to anyone. Returns false if the sequence has no code left. */
bool counter_take(struct link_counter *counter, struct counter_sequence sequence,
                  struct generated_code *code);
