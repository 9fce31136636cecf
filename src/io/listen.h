/* Owns the listening sockets of one address, for a set of workers. One thread at a time may call
 * these, except as noted at binding_close_socket. */
#pragma once

#include <sys/types.h>

#include "base/address.h"
#include "base/text.h"

struct listen_options {
    unsigned socket_count; /* TCP sockets to open; the kernel spreads clients over them */
    bool overlaps_own; /* this process listens on an overlapping address, about to be given up */
    mode_t mode;       /* of a Unix socket's file */
};

struct binding {
    struct address address;
    ino_t inode;         /* of a Unix socket's file, so that a replacement is never removed */
    mode_t mode;         /* the mode that this process last gave the file */
    bool is_handed_over; /* shared with an older or newer process, so the file is kept */
    unsigned count;
    int fds[]; /* -1 once closed */
};

/* Returns NULL on failure, with errno set. Replaces a Unix socket's file only if nothing listens on
 * it. */
struct binding *binding_open(const struct address *address, struct listen_options options);

/* Adds an inherited socket to `*binding`, which may be NULL. Returns false if memory ran out. */
bool binding_add_socket(struct binding **binding, const struct address *address, int fd);

/* Adds TCP sockets until there are `socket_count` or one cannot be opened. Returns the binding,
 * which may have moved. */
struct binding *binding_grow(struct binding *binding, unsigned socket_count);

/* Whether a Unix socket's file was deleted or replaced, so that no client can reach it. */
bool binding_is_unreachable(const struct binding *binding);

/* Sets the mode of a Unix socket's file, or adds the reason for a failure to `warnings`. Does
 * nothing for a TCP socket, or if another file has replaced the socket's. */
void binding_set_mode(struct binding *binding, mode_t mode, struct text *warnings);

/* Says why binding_open failed, and what to do about it. */
void binding_explain(const struct address *address, int error, struct text *out);

/* Closes one socket, which resets the clients still queued on it. Each socket may be closed by a
 * different thread. */
void binding_close_socket(struct binding *binding, unsigned socket_index);
void binding_close(struct binding *binding);
