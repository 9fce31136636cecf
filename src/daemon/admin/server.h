/* One stats socket. A client sends a request and gets a reply, and is then closed. A command that
 * takes time is handed to a task and answered later, so no client delays a page or the stats. A
 * stream goes on until its client leaves. For the control thread. */
#pragma once

#include "daemon/admin/answer.h"
#include "io/conn.h"
#include "io/listen.h"
#include "io/timer.h"

#define ADMIN_MAX_CLIENTS 64

struct admin_server {
    struct admin_api api;
    struct conn_context *conns;
    struct task_queue *tasks;
    const struct address *successor; /* all zeros until tasks must go to a new process */
    struct binding *binding;         /* NULL while closed */
    struct event readable;
    struct timer pause;
    struct list clients; /* oldest first, without those that wait for a task */
    struct list streams; /* the clients that read a stream; they are not among `clients` */
    struct list checked; /* those whose sign-in is being checked, oldest first; nor are they */
    unsigned client_count;
    unsigned checked_count;
    unsigned task_count; /* clients that wait for a task or for its job */
    bool is_closing;
};

/* `server` must be zeroed except for its first four fields. On failure, errno is set for
 * binding_explain. */
bool admin_server_open(struct admin_server *server, const struct address *address, mode_t mode);
void admin_server_adopt(struct admin_server *server, struct binding *binding);

/* Listens on a new socket at the same address, and keeps the clients. Sets errno on failure. */
bool admin_server_rebind(struct admin_server *server, mode_t mode);

/* Clients that are already connected still get their replies. */
void admin_server_stop_accepting(struct admin_server *server);

/* Runs the loop until every command's job is answered. The task queue must have stopped. */
void admin_server_close(struct admin_server *server);
