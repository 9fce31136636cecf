/* Takes out of a parsed HTTP/1 head all that concerns only the connection that it came on, which
 * leaves the form that every version shares. */
#pragma once

#include "http/head.h"

struct http_hop {
    bool keeps_alive;
    unsigned
        idle_seconds; /* for which a server says that it keeps a connection; 0 if it does not */
};

/* False, with the head's fault, if Connection lists too much. */
bool http_strip_hop(struct http_head *head, struct http_hop *hop);
