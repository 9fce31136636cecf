#include "limit/conn_cap.h"

static bool try_acquire(struct conn_cap *conn_cap)
{
    unsigned max = conn_cap->max;
    unsigned seen = conn_cap->active;
    do {
        if (max != 0 && seen + conn_cap->reserved_fds / 2 >= max)
            return false;
    } while (!atomic_compare_exchange_weak(&conn_cap->active, &seen, seen + 1));
    return true;
}

bool conn_cap_acquire(struct conn_cap *conn_cap)
{
    if (try_acquire(conn_cap))
        return true;
    /* A release just before the flag is set sends no wakeup, so try again after setting it. */
    conn_cap->has_refused = true;
    return try_acquire(conn_cap);
}

static void notify_capacity(struct conn_cap *conn_cap)
{
    if (conn_cap->has_refused && atomic_exchange(&conn_cap->has_refused, false))
        wakeup_group_send(conn_cap->on_capacity);
}

void conn_cap_release(struct conn_cap *conn_cap)
{
    conn_cap->active--;
    notify_capacity(conn_cap);
}

size_t conn_cap_shortfall(const struct conn_cap *conn_cap, size_t newcomers)
{
    size_t max = conn_cap->max;
    size_t needed = newcomers + conn_cap->active + conn_cap->reserved_fds / 2;
    return max != 0 && needed > max ? needed - max : 0;
}

static bool try_reserve_fd(struct conn_cap *conn_cap, unsigned active)
{
    unsigned max = conn_cap->max;
    unsigned seen = conn_cap->reserved_fds;
    do {
        if (max != 0 && seen + active >= max)
            return false;
    } while (!atomic_compare_exchange_weak(&conn_cap->reserved_fds, &seen, seen + 1));
    return true;
}

bool conn_cap_reserve_fd(struct conn_cap *conn_cap)
{
    unsigned active = conn_cap->active;
    if (try_reserve_fd(conn_cap, active))
        return true;
    unsigned lendable = conn_cap->count_lendable ? conn_cap->count_lendable(conn_cap) : 0;
    if (lendable == 0 || !try_reserve_fd(conn_cap, active - MIN(active, lendable)))
        return false;
    conn_cap->on_borrow(conn_cap);
    return true;
}

bool conn_cap_reserve_fd_even_if_full(struct conn_cap *conn_cap)
{
    return try_reserve_fd(conn_cap, 0);
}

void conn_cap_force_reserve_fd(struct conn_cap *conn_cap)
{
    conn_cap->reserved_fds++;
}

void conn_cap_release_fd(struct conn_cap *conn_cap)
{
    conn_cap->reserved_fds--;
    notify_capacity(conn_cap);
}
