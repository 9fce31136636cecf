/* The processes that served before an upgrade and have not exited yet. They obey no override, so
 * any of them may hold or start work on any backend. For the control thread. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

struct older_process {
    pid_t pid;
    int pidfd; /* -1 where the kernel gives none */
};

/* A zeroed list is empty. */
struct older_processes {
    struct older_process *items;
    size_t count;
};

/* For a new process: finds the older ones from the state that it inherited. Sets errno on
 * failure. */
bool older_processes_find(struct older_processes *older, struct slice state,
                          const char *config_path);

/* Forgets the processes that have exited, and returns how many are left. */
size_t older_processes_count(struct older_processes *older);

/* Adds the older processes, and this one, to the state for an upgrade. */
void older_processes_write(struct older_processes *older, struct text *state);

void older_processes_free(struct older_processes *older);
