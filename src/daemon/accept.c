#include "daemon/accept.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "io/socket.h"
#include "proxy/handshake/handshake.h"

#define ACCEPTS_PER_TURN 64
#define ACCEPTS_WHEN_CLOSING 65536
#define PEERS_CONSIDERED 3
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)
#define WARNING_INTERVAL (10 * SECOND)

/* An accepted connection that is being passed to another worker, which may be on another
 * generation. */
struct handoff {
    struct loop_message message;
    struct generation_ref ref;
    struct generation *generation;
    struct worker_context *to;
    struct accepted_conn accepted;
};

static void free_handoff(struct refcount *refs)
{
    struct handoff *handoff = CONTAINER_OF(refs, struct handoff, ref.refs);
    record_release(&handoff->generation->record);
    free(handoff);
}

static void receive_handoff(struct loop_message *message)
{
    struct handoff *handoff = CONTAINER_OF(message, struct handoff, message);
    handshake_start(handoff->to, &handoff->accepted);
    refcount_release(&handoff->ref.refs);
}

static bool hand_off(struct worker *to, struct generation *generation,
                     const struct accepted_conn *accepted)
{
    struct handoff *handoff = malloc(sizeof *handoff);
    if (!handoff)
        return false;
    record_hold(&generation->record);
    *handoff = (struct handoff){{.deliver = receive_handoff},
                                generation_ref_of(generation, free_handoff),
                                generation,
                                &to->context,
                                *accepted};
    handoff->accepted.generation = &handoff->ref;
    to->context.active++;
    loop_post(&to->loop, &handoff->message);
    return true;
}

/* The kernel spreads connections by a hash, which evens out only over many. A handoff costs a
 * wakeup, so the peer must be clearly less busy. A Unix socket has only one acceptor, so there a
 * tie is enough. */
static struct worker *less_busy_peer(struct worker *worker, bool is_sole_acceptor)
{
    struct worker_group *workers = worker->group;
    unsigned own = worker->context.active;
    for (size_t i = 0; i < MIN(PEERS_CONSIDERED, workers->count); i++) {
        struct worker *peer = &workers->items[worker->next_peer++ % workers->count];
        unsigned other = peer->context.active;
        if (is_sole_acceptor ? own >= other : own > other + other / 4)
            return peer;
    }
    return worker;
}

static void dispatch_client(struct acceptor *acceptor, int fd, const struct address *client)
{
    struct worker_generation *worker_generation = acceptor->owner;
    struct worker *worker = worker_generation->worker;
    struct accepted_conn accepted = {
        .fd = fd,
        .peers = {.client = ip_of(client), .client_port = address_port(client)},
        .bind = acceptor->bound.bind,
        .generation = &worker_generation->ref};
    counters_add(&accepted.bind->frontend->listener->counters, worker->context.index,
                 LISTENER_ACCEPTED, 1);

    struct worker *peer = less_busy_peer(worker, acceptor->bound.port->binding->count == 1);
    if (peer != worker && hand_off(peer, worker_generation->generation, &accepted))
        return;
    worker->context.active++;
    handshake_start(&worker->context, &accepted);
}

static void pause_accepting(struct acceptor *acceptor)
{
    event_del(&acceptor->readable);
    acceptor->is_paused = true;
}

static void pause_for_shortage(struct acceptor *acceptor, int error)
{
    struct worker *worker = acceptor->owner->worker;
    pause_accepting(acceptor);
    timer_start(&worker->pause, ACCEPT_RETRY_DELAY);

    nanos now = loop_now(&worker->loop);
    nanos quiet_until = worker->group->quiet_until;
    if (now >= quiet_until && atomic_compare_exchange_strong(&worker->group->quiet_until,
                                                             &quiet_until, now + WARNING_INTERVAL))
        log_warning("new clients must wait, with %u connections open: %s",
                    worker->group->descriptors.active,
                    error == EMFILE ? "out of file descriptors; raise the hard limit (ulimit -Hn)"
                                    : strerror(error));
}

static int socket_of(const struct acceptor *acceptor)
{
    return acceptor->bound.port->binding->fds[acceptor->socket_index];
}

/* A slot under each cap is reserved before accept(), which makes the caps exact across workers. */
static bool accept_one(struct acceptor *acceptor)
{
    struct conn_cap *descriptors = &acceptor->owner->worker->group->descriptors;
    struct conn_cap *listener = &acceptor->bound.bind->frontend->listener->conn_cap;
    if (!conn_cap_acquire(listener)) {
        pause_accepting(acceptor);
        return false;
    }
    int error = EMFILE;
    if (conn_cap_acquire(descriptors)) {
        struct address client = {0};
        socklen_t length = sizeof client.local;
        int fd = accept4(socket_of(acceptor), &client.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            upstream_note_descriptor(&acceptor->owner->worker->context.upstream, fd);
            dispatch_client(acceptor, fd, &client);
            return true;
        }
        error = errno;
        if (is_local_shortage(error))
            wakeup_group_send(&acceptor->owner->worker->group->on_shortage);
        conn_cap_release(descriptors);
    }
    conn_cap_release(listener);
    if (is_local_shortage(error))
        pause_for_shortage(acceptor, error);
    return error == ECONNABORTED;
}

static void accept_up_to(struct acceptor *acceptor, unsigned max)
{
    while (max-- > 0 && accept_one(acceptor))
        continue;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *acceptor)
{
    accept_up_to(acceptor, ACCEPTS_PER_TURN);
}

static void resume(struct acceptor *acceptor)
{
    acceptor->is_paused = false;
    if (event_add(&acceptor->readable, NULL) != 0)
        pause_for_shortage(acceptor, ENOMEM);
}

void acceptors_start(struct worker_generation *worker_generation)
{
    ARRAY_EACH (acceptor, *worker_generation) {
        event_assign(&acceptor->readable, worker_generation->worker->loop.base, socket_of(acceptor),
                     EV_READ | EV_PERSIST, on_readable, acceptor);
        resume(acceptor);
    }
}

void acceptors_stop(struct worker_generation *worker_generation)
{
    ARRAY_EACH (acceptor, *worker_generation) {
        event_del(&acceptor->readable);
        if (!port_is_closing(acceptor->bound.port))
            continue;
        accept_up_to(acceptor, ACCEPTS_WHEN_CLOSING);
        binding_close_socket(acceptor->bound.port->binding, acceptor->socket_index);
    }
}

void acceptors_resume(struct worker *worker)
{
    if (!worker->current)
        return;
    ARRAY_EACH (acceptor, *worker->current) {
        if (acceptor->is_paused)
            resume(acceptor);
    }
}
