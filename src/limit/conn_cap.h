/* An exact cap on how many are inside, shared by all workers. Whoever is turned away pauses; the
 * next one to leave rings `on_capacity`. */
#pragma once

#include "io/wakeup.h"

struct conn_cap {
    atomic_uint active;
    atomic_uint max;          /* 0: no cap */
    atomic_uint reserved_fds; /* halves of a place */
    atomic_bool has_refused;
    const struct wakeup_group *on_capacity;
};

bool conn_cap_acquire(struct conn_cap *conn_cap);
void conn_cap_release(struct conn_cap *conn_cap);

/* Half a place, for work that is no newcomer. Loans stop at half of the room that those inside
 * leave, so that they keep nobody out. */
bool conn_cap_reserve_fd(struct conn_cap *conn_cap);
void conn_cap_force_reserve_fd(struct conn_cap *conn_cap);
void conn_cap_release_fd(struct conn_cap *conn_cap);

/* For what takes no more room than it already has. Loans stop at half of the whole room. */
bool conn_cap_reserve_fd_even_if_full(struct conn_cap *conn_cap);
