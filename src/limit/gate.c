#include "limit/gate.h"

static bool try_to_enter(struct gate *gate)
{
    unsigned max = gate->most;
    unsigned seen = gate->inside;
    do {
        if (max != 0 && seen + gate->lent / 2 >= max)
            return false;
    } while (!atomic_compare_exchange_weak(&gate->inside, &seen, seen + 1));
    return true;
}

bool gate_enter(struct gate *gate)
{
    if (try_to_enter(gate))
        return true;
    /* Someone may have left before the flag was up, and so without ringing: look once more. */
    gate->has_turned_away = true;
    return try_to_enter(gate);
}

static void announce_room(struct gate *gate)
{
    if (gate->has_turned_away && atomic_exchange(&gate->has_turned_away, false))
        wakeup_group_send(gate->on_room);
}

void gate_leave(struct gate *gate)
{
    gate->inside--;
    announce_room(gate);
}

static bool lend(struct gate *gate, unsigned places_taken)
{
    unsigned max = gate->most;
    unsigned seen = gate->lent;
    do {
        if (max != 0 && seen + places_taken >= max)
            return false;
    } while (!atomic_compare_exchange_weak(&gate->lent, &seen, seen + 1));
    return true;
}

bool gate_borrow(struct gate *gate)
{
    return lend(gate, gate->inside);
}

bool gate_borrow_even_if_full(struct gate *gate)
{
    return lend(gate, 0);
}

void gate_borrow_anyway(struct gate *gate)
{
    gate->lent++;
}

void gate_repay(struct gate *gate)
{
    gate->lent--;
    announce_room(gate);
}
