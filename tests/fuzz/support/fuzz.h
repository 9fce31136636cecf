/* What every fuzz target shares. A target defines `fuzz`, which libFuzzer calls on one thread. */
#pragma once

#include "base/arena.h"
#include "base/random.h"
#include "base/text.h"

/* The arena is freed afterwards. */
void fuzz(struct slice input, struct arena *arena);

#define HOLDS(condition) ((condition) ? (void)0 : property_failed(__FILE__, __LINE__, #condition))
_Noreturn void property_failed(const char *file, int line, const char *condition);

/* Copies bytes into a block of exactly their size, so that ASan sees a read past the end. */
struct slice exact_copy(struct slice bytes, struct arena *arena);

/* An empty text that is freed with the arena. */
struct text *new_text(struct arena *arena);

/* Cuts an input into pieces, in a way that only its bytes decide, so that a fault repeats. */
struct cutter {
    struct slice input;
    size_t offset;
    struct random random;
    struct arena *arena;
};

struct cutter cutter_of(struct slice input, struct arena *arena);

/* These give the next piece, or all pieces so far. They return false at the end of the input. */
bool next_piece(struct cutter *cutter, struct slice *piece);
bool next_prefix(struct cutter *cutter, struct slice *prefix);

static inline bool has_byte(struct slice bytes, char byte)
{
    return bytes.length > 0 && memchr(bytes.data, byte, bytes.length);
}

static inline bool lies_within(struct slice part, struct slice whole)
{
    return part.length == 0 ||
           (part.data >= whole.data && part.data + part.length <= whole.data + whole.length);
}
