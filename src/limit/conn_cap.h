/* An exact cap on open connections, shared by all workers. A worker that is refused stops
 * accepting, and the next release sends `on_capacity`. Each connection has a budget of two file
 * descriptors, so two descriptors reserved for other uses count as one connection. */
#pragma once

#include "io/wakeup.h"

struct conn_cap {
    atomic_uint active;
    atomic_uint max;          /* 0: no cap */
    atomic_uint reserved_fds; /* each counts as half a connection */
    atomic_bool has_refused;
    const struct wakeup_group *on_capacity;

    /* If these are set, a reservation that finds no room may borrow descriptors that idle clients
     * have set aside and do not use. */
    unsigned (*count_lendable)(struct conn_cap *conn_cap);
    void (*on_borrow)(struct conn_cap *conn_cap);

    /* These belong to daemon/evictor.c. */
    _Atomic nanos next_eviction_at; /* FOREVER while a round is running */
    _Atomic nanos quiet_until;      /* no eviction is logged before this time */
    nanos contended_until; /* until then, several clients are taken to be waiting for room */
};

bool conn_cap_acquire(struct conn_cap *conn_cap);
void conn_cap_release(struct conn_cap *conn_cap);

/* How many connections must close before `newcomers` more fit under the cap. */
size_t conn_cap_shortfall(const struct conn_cap *conn_cap, size_t newcomers);

/* Reserves one descriptor that is not for a new client. Reservations may use at most half of the
 * capacity that open connections leave, so that they do not shut new clients out. */
bool conn_cap_reserve_fd(struct conn_cap *conn_cap);
void conn_cap_force_reserve_fd(struct conn_cap *conn_cap);
void conn_cap_release_fd(struct conn_cap *conn_cap);

/* Reserves a descriptor that is already open. These reservations may use half of the total
 * capacity, however many connections are open. */
bool conn_cap_reserve_fd_even_if_full(struct conn_cap *conn_cap);
