/* Removes the hop-by-hop fields from a parsed HTTP/1 head, which leaves the form that every version
 * of HTTP shares. Any thread may call it. */
#pragma once

#include "http/head.h"

struct http_hop {
    bool keeps_alive;
    unsigned idle_seconds; /* the timeout in a Keep-Alive field, or 0 */
};

/* Returns false, and sets the head's fault, if Connection lists too many names. */
bool http_strip_hop(struct http_head *head, struct http_hop *hop);
