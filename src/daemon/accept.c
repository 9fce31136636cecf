#include "daemon/accept.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "daemon/evictor.h"
#include "io/socket.h"
#include "proxy/handshake/handshake.h"

#define ACCEPTS_PER_TURN 64
#define ACCEPTS_WHEN_CLOSING 65536
#define PEERS_CONSIDERED 3
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)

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
    /* Time in the backlog counts against a connection's grace period. Otherwise a flood of silent
     * connections could delay a client behind it by one grace period after another. */
    if (acceptor->is_behind) {
        accepted.waited = socket_time_in_backlog(fd);
        worker->next_to_resume = acceptor - worker_generation->items + 1;
    }
    counters_add(&accepted.bind->frontend->listener->counters, worker->context.index,
                 LISTENER_ACCEPTED, 1);

    struct worker *peer = less_busy_peer(worker, acceptor->bound.port->binding->count == 1);
    if (peer != worker && hand_off(peer, worker_generation->generation, &accepted))
        return;
    worker->context.active++;
    handshake_start(&worker->context, &accepted);
}

static int socket_of(const struct acceptor *acceptor)
{
    return acceptor->bound.port->binding->fds[acceptor->socket_index];
}

static struct listener *listener_of(const struct acceptor *acceptor)
{
    return acceptor->bound.bind->frontend->listener;
}

/* Accepting resumes after `delay`, or as soon as a connection closes under a full cap. */
static void pause_accepting(struct acceptor *acceptor, nanos delay)
{
    struct worker *worker = acceptor->owner->worker;
    event_del(&acceptor->readable);
    acceptor->is_paused = true;
    acceptor->is_behind = true;
    if (loop_now(&worker->loop) + delay < worker->pause.due_at)
        timer_start(&worker->pause, delay);
}

static void warn_of_shortage(struct worker *worker, int error)
{
    if (warning_is_due(&worker->group->quiet_until, loop_now(&worker->loop)))
        log_warning("new clients must wait, with %u connections open: %s",
                    worker->group->descriptors.active,
                    error == EMFILE ? "out of file descriptors; raise the hard limit (ulimit -Hn)"
                                    : strerror(error));
}

static void pause_for_shortage(struct acceptor *acceptor, int error)
{
    pause_accepting(acceptor, ACCEPT_RETRY_DELAY);
    warn_of_shortage(acceptor->owner->worker, error);
}

/* Makes room under the listener's cap or, if `listener` is NULL, under that on descriptors. Nothing
 * is evicted until a client is waiting, so the socket stays watched while none is. */
static void pause_for_room(struct acceptor *acceptor, struct listener *listener)
{
    struct worker *worker = acceptor->owner->worker;
    if (socket_backlog(socket_of(acceptor)) == 0) {
        acceptor->is_behind = false;
        return;
    }
    pause_accepting(acceptor, evictor_request(worker->group, listener, loop_now(&worker->loop)));
    if (!listener)
        warn_of_shortage(worker, EMFILE);
}

/* A slot under each cap is reserved before accept(), which makes the caps exact across workers. */
static bool accept_one(struct acceptor *acceptor)
{
    struct worker *worker = acceptor->owner->worker;
    struct conn_cap *descriptors = &worker->group->descriptors;
    struct listener *listener = listener_of(acceptor);
    if (!conn_cap_acquire(&listener->conn_cap)) {
        pause_for_room(acceptor, listener);
        return false;
    }
    if (!conn_cap_acquire(descriptors)) {
        conn_cap_release(&listener->conn_cap);
        pause_for_room(acceptor, NULL);
        return false;
    }
    struct address client = {0};
    socklen_t length = sizeof client.local;
    int fd = accept4(socket_of(acceptor), &client.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        upstream_note_descriptor(&worker->context.upstream, fd);
        dispatch_client(acceptor, fd, &client);
        return true;
    }
    int error = errno;
    conn_cap_release(descriptors);
    conn_cap_release(&listener->conn_cap);
    acceptor->is_behind &= error != EAGAIN;
    if (is_local_shortage(error)) {
        wakeup_group_send(&worker->group->on_shortage);
        pause_for_shortage(acceptor, error);
    }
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

void waiting_clients_add(struct waiting_clients *total, struct waiting_clients more)
{
    if (more.count == 0)
        return;
    total->first_port =
        total->count > 0 ? MIN(total->first_port, more.first_port) : more.first_port;
    total->last_port = MAX(total->last_port, more.last_port);
    total->has_unknown |= more.has_unknown;
    total->count += more.count;
}

struct waiting_clients acceptors_backlog(const struct worker *worker,
                                         const struct listener *listener)
{
    struct waiting_clients total = {0};
    if (!worker->current)
        return total;
    ARRAY_EACH (acceptor, *worker->current) {
        const struct listener *own = listener_of(acceptor);
        if (!acceptor->is_behind || (listener && own != listener))
            continue;
        size_t backlog = socket_backlog(socket_of(acceptor));
        backlog -= listener ? 0 : MIN(backlog, conn_cap_shortfall(&own->conn_cap, backlog));
        const struct address *address = &acceptor->bound.port->binding->address;
        bool is_unknown = address_is_unix(address) || socket_backlog_is_full(socket_of(acceptor));
        uint16_t port = address_port(address);
        waiting_clients_add(&total, (struct waiting_clients){backlog, port, port, is_unknown});
    }
    return total;
}

/* The acceptor that resumes first gets the free slots, so the acceptors take turns at that.
 * Otherwise a flood on one listener would keep the clients of another waiting for ever. */
void acceptors_resume(struct worker *worker)
{
    struct worker_generation *current = worker->current;
    size_t first = worker->next_to_resume;
    for (size_t i = 0; current && i < current->count; i++) {
        struct acceptor *acceptor = &current->items[(first + i) % current->count];
        if (acceptor->is_paused)
            resume(acceptor);
    }
}
