/* The sockets and state that a new process receives in an upgrade. For the control thread. */
#pragma once

#include "base/address_index.h"
#include "base/text.h"
#include "io/listen.h"

#define UPGRADE_VARIABLE "EVENKEEL_UPGRADE" /* "STATE_FD,REPORT_FD" */
#define UPGRADE_READY "ready\n"
#define UPGRADE_DONE_FORMAT "upgraded: process %d has taken over from %d\n"

/* A zeroed struct stands for an ordinary start, with nothing inherited. */
struct inheritance {
    bool is_taking_over; /* true until inheritance_finish */
    int socket_error;
    int report_fd;
    pid_t predecessor;
    struct text state;
    ARRAY_OF(struct binding *) bindings; /* NULL once taken */
    struct address_index by_address;     /* leads to the elements of `bindings` */
    struct arena arena;
};

/* Reads what the old process passed on, if anything. Returns false if that cannot be used. */
bool inheritance_receive(struct inheritance *inheritance, struct text *errors);

/* Takes the sockets that the old process had on that address. Returns NULL if there are none, or if
 * no client can reach them. */
struct binding *inheritance_take(struct inheritance *inheritance, const struct address *address);

bool inheritance_overlaps(const struct inheritance *inheritance, const struct address *address);

/* Tells the old process that this one is ready or, given `errors`, why it is not. Closes the
 * sockets that were not taken. */
void inheritance_finish(struct inheritance *inheritance, const struct text *errors);
