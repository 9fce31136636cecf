/* Applies a configuration as a transaction. Every step that can fail comes first, and leaves the
 * running generation untouched. Startup makes the first change, and tasks make all later ones.
 * These functions unlock around their slow steps, so a drain may begin during a call. */
#pragma once

#include "daemon/daemon.h"

struct change {
    struct generation *generation;
    bound_socket_list sockets;
    probe_task_list probes;
    struct log_target *log_target; /* NULL if there never was an access log, and in a rebuild */
    struct slice state;            /* the saved or inherited state, at startup */
    bool is_new_file;              /* false in a rebuild */
};

void change_init(struct daemon *daemon);

/* Returns false, with a line in `errors`, once the daemon is draining or has been replaced. */
bool change_is_allowed(const struct daemon *daemon, struct text *errors);

/* On success, commit or abandon the change. */
bool change_prepare(struct daemon *daemon, struct config *config, struct change *change,
                    struct text *errors);
void change_commit(struct daemon *daemon, struct change *change);
void change_abandon(struct daemon *daemon, struct change *change);

/* Opens the access log again, for rotation. If it cannot, the old file stays in use. */
void daemon_reopen_log(struct daemon *daemon);
