/* The new process's side of an upgrade. For the control thread. */
#pragma once

#include "base/address_index.h"
#include "base/text.h"
#include "io/listen.h"

#define UPGRADE_VARIABLE "EVENKEEL_UPGRADE" /* "STATE_FD,REPORT_FD" */
#define UPGRADE_READY "ready\n"

/* What a new process was given. Zeroed, it is that of an ordinary start. */
struct inheritance {
    bool is_taking_over; /* until it is settled */
    int socket_error;
    int report_fd;
    struct text state;
    ARRAY_OF(struct binding *) bindings; /* NULL once taken */
    struct address_index by_address;     /* leads to the elements of `bindings` */
    struct arena arena;
};

/* False if there was one, and it cannot be used. */
bool inheritance_receive(struct inheritance *inheritance, struct text *errors);

/* The sockets that the old process had on that address. NULL if there are none, or if no client
 * can reach them. */
struct binding *inheritance_take(struct inheritance *inheritance, const struct address *address);

bool inheritance_overlaps(const struct inheritance *inheritance, const struct address *address);

/* Tells the old process: that all is ready, or with `errors`, why not. Frees the rest. */
void inheritance_finish(struct inheritance *inheritance, const struct text *errors);
