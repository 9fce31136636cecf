/* Takes out of a parsed HTTP/1 head all that concerns only the connection that it came on, which
 * leaves the form that every version shares. */
#pragma once

#include "base/text.h"
#include "http/head.h"

struct http_hop {
    bool keeps_alive;
    unsigned
        idle_seconds; /* for which a server says that it keeps a connection; 0 if it does not */
};

/* False, with the head's fault, if Connection lists too much. */
bool http_strip_hop(struct http_head *head, struct http_hop *hop);

/* Leaves what may safely follow a body. */
void http_strip_trailers(struct http_head *trailers);

/* Checks Host and the target, and turns an absolute target into a Host and a path, which may then
 * point into `spare`. There must be room for one more field. False sets the head's fault. */
bool http_normalize_target(struct http_head *request, struct text *storage);

/* A valid Host without its port. */
struct slice http_host_name(struct slice host);
