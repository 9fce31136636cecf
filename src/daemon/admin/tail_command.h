/* What `evenkeel tail` must know of the replies to the stats socket's `tail`. */
#pragma once

/* A line that starts so is for the watcher, and is not a request. */
#define TAIL_NOTICE "# "

#define TAIL_UPGRADE_NOTICE \
    TAIL_NOTICE "a new process has taken over; its first requests may be missing\n"
