/* News without content, for a loop: any thread may ring, and rings not yet heard count as one. */
#pragma once

#include "base/macros.h"
#include "io/loop.h"

struct bell {
    struct mail mail;
    struct loop *loop;
    void (*on_ring)(struct bell *bell);
    atomic_bool is_ringing;
    struct bell *next_in_peal;
};

/* Bells that are rung together. It is filled before any thread rings it. */
struct peal {
    struct bell *first;
};

void bell_init(struct bell *bell, struct loop *loop, void (*on_ring)(struct bell *bell));
void bell_ring(struct bell *bell);

/* For the bell's own loop, once nobody can ring it: takes back a ring that is not yet heard. */
void bell_silence(struct bell *bell);

void peal_add(struct peal *peal, struct bell *bell);
void peal_ring(const struct peal *peal);
