/* An exact cap on how many are inside, shared by all workers. Whoever is turned away pauses; the
 * next one to leave rings `on_room`. */
#pragma once

#include "io/wakeup.h"

struct gate {
    atomic_uint inside;
    atomic_uint most; /* 0: no cap */
    atomic_uint lent; /* halves of a place */
    atomic_bool has_turned_away;
    const struct wakeup_group *on_room;
};

bool gate_enter(struct gate *gate);
void gate_leave(struct gate *gate);

/* Half a place, for work that is no newcomer. Loans stop at half of the room that those inside
 * leave, so that they keep nobody out. */
bool gate_borrow(struct gate *gate);
void gate_borrow_anyway(struct gate *gate);
void gate_repay(struct gate *gate);

/* For what takes no more room than it already has. Loans stop at half of the whole room. */
bool gate_borrow_even_if_full(struct gate *gate);
