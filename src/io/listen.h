/* Listening sockets: binding an address for a set of workers, and giving it up again. */
#pragma once

#include <sys/types.h>

#include "base/address.h"
#include "base/text.h"

struct listen_options {
    unsigned
        socket_count; /* TCP sockets to open on the address; the kernel spreads clients over them */
    bool overlaps_own; /* this process listens on an overlapping address, about to be given up */
    mode_t mode;       /* of a Unix socket's file */
};

struct binding {
    struct address address;
    ino_t inode;         /* of a Unix socket's file, so that a successor's is never removed */
    mode_t mode;         /* that this process last gave that file */
    bool is_handed_over; /* with the process before or after this one, so its file stays */
    unsigned count;
    int fds[]; /* -1 once closed */
};

/* NULL on failure, with errno set. A stale Unix socket file is replaced, and a live one never. */
struct binding *binding_open(const struct address *address, struct listen_options options);

/* Adds an inherited socket to `*binding`, which may be NULL. False without memory. */
bool binding_add_socket(struct binding **binding, const struct address *address, int fd);

/* Adds TCP sockets up to `shares`, as far as it is allowed to. Returns the binding, which
 * may move. */
struct binding *binding_grow(struct binding *binding, unsigned socket_count);

/* Whether a Unix socket's file was deleted or replaced, so that no client can reach it. */
bool binding_is_unreachable(const struct binding *binding);

/* Gives a Unix socket's file that mode, or says in `warnings` why it could not. Any other socket,
 * and a file that has taken its place, is left alone. */
void binding_set_mode(struct binding *binding, mode_t mode, struct text *warnings);

/* Says why binding_open failed, and what to do about it. */
void binding_explain(const struct address *address, int error, struct text *out);

/* Resets the clients still queued on that socket. Each share may be closed by a
 * different thread. */
void binding_close_socket(struct binding *binding, unsigned socket_index);
void binding_close(struct binding *binding);
