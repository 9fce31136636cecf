#include "proxy/trunk.h"

#include <errno.h>
#include <stdlib.h>

#include "io/approach.h"

/* The least that RFC 9113 advises a server to allow. */
#define ASSUMED_MAX_STREAMS 100

struct trunk {
    struct h2_conn h2;
    struct proxy *proxy;
    struct terminus terminus;
    struct peers peers;
    struct shelf *shelf; /* NULL once it is retired */
    struct list shelf_link;
    struct list proxy_link;
    struct timer timer;
    nanos idle_timeout;
    int outcome;
    const char *tls_failure;
    bool is_idle;
};

static struct trunk *trunk_of(const struct h2_stream *stream)
{
    return (struct trunk *)stream->h2;
}

/* Where this worker keeps what it has learned of the server. */
static struct shelf *server_shelf(const struct trunk *trunk)
{
    return &trunk->terminus.server->shelves[trunk->proxy->index];
}

static void retire(struct trunk *trunk)
{
    trunk->shelf = NULL;
    list_remove(&trunk->shelf_link);
}

static void close_trunk(struct trunk *trunk)
{
    retire(trunk);
    list_remove(&trunk->proxy_link);
    timer_stop(&trunk->timer);
    h2_close(&trunk->h2, false);
    record_release(&trunk->terminus.server->record);
    free(trunk);
}

/* Retires it, and closes it as soon as nobody needs it. */
static void dismiss(struct trunk *trunk)
{
    retire(trunk);
    if (trunk->h2.held_streams == 0)
        close_trunk(trunk);
}

static void conclude(struct trunk *trunk, int outcome)
{
    struct server *server = trunk->terminus.server;
    unsigned worker = trunk->proxy->index;
    trunk->outcome = outcome;
    timer_stop(&trunk->timer);
    if (outcome == 0) {
        server_shelf(trunk)->max_streams = h2_max_streams(&trunk->h2);
        counters_add(&server->backend->counters, worker, BACKEND_CONNECTIONS, 1);
    } else {
        retire(trunk);
        http2_abandon(&trunk->h2);
    }
    LIST_EACH (node, &trunk->h2.streams)
        h2_stream_wake(CONTAINER_OF(node, struct h2_stream, link));
}

static void note_tls_failure(struct trunk *trunk)
{
    if (conn_is_open(&trunk->h2.conn))
        trunk->tls_failure = tls_failure(trunk->h2.conn.tls);
}

/* It counts as connected once the backend has sent its settings, and so shown what it speaks. */
static void await_settings(struct trunk *trunk)
{
    const struct h2_conn *h2 = &trunk->h2;
    if (h2->has_settings)
        conclude(trunk, h2_max_streams(h2) > 0 ? 0 : ECONNRESET);
    else if (http2_is_over(h2))
        conclude(trunk, trunk->tls_failure ? EPROTO : h2->heard_at ? EBADMSG : ECONNRESET);
}

static void on_change(struct h2_conn *h2)
{
    struct trunk *trunk = (struct trunk *)h2;
    if (trunk->outcome == EINPROGRESS)
        await_settings(trunk);
    if (trunk->outcome == EINPROGRESS)
        return;
    if (h2_max_streams(h2) == 0)
        retire(trunk);
    if (h2->held_streams > 0)
        return;
    if (!trunk->shelf && h2->open_streams == 0) {
        close_trunk(trunk);
    } else if (!trunk->is_idle) {
        trunk->is_idle = true;
        timer_start(&trunk->timer, trunk->idle_timeout);
    }
}

static void on_ready(struct conn *conn)
{
    struct trunk *trunk = CONTAINER_OF(conn, struct trunk, h2.conn);
    if (http2_is_over(&trunk->h2))
        return;
    int error = trunk->h2.is_held_back
                    ? approach_advance(conn, trunk->terminus.proxy_version, &trunk->peers)
                    : 0;
    trunk->h2.is_held_back = error != 0;
    if (error == 0)
        h2_on_ready(conn);
    else if (error != EINPROGRESS)
        conclude(trunk, error);
    note_tls_failure(trunk);
}

static void on_timer(struct timer *timer)
{
    struct trunk *trunk = CONTAINER_OF(timer, struct trunk, timer);
    if (trunk->outcome == EINPROGRESS)
        conclude(trunk, ETIMEDOUT);
    else if (trunk->is_idle)
        close_trunk(trunk);
}

static struct trunk *open_trunk(struct shelf *shelf, struct dial *dial)
{
    struct proxy *proxy = dial->session->proxy;
    const struct pool_config *pool = dial_pool(dial)->config;
    struct trunk *trunk = malloc(sizeof *trunk);
    if (!trunk)
        return NULL;
    *trunk = (struct trunk){.proxy = proxy,
                            .terminus = dial_terminus(dial),
                            .shelf = shelf,
                            .idle_timeout = pool->max_idle > 0 ? pool->timeouts.idle : 0,
                            .outcome = EINPROGRESS};
    if (dial->claim.proxy_version != PROXY_OFF)
        trunk->peers = *session_peers(dial->session);
    record_hold(&trunk->terminus.server->record);
    list_append(&shelf->trunks, &trunk->shelf_link);
    list_append(&proxy->trunks, &trunk->proxy_link);
    timer_init(&trunk->timer, proxy_loop(proxy), on_timer);
    timer_start(&trunk->timer, dial->claim.connect_timeout);
    int error = h2_init(&trunk->h2, &proxy->h2, on_change, NULL, 0)
                    ? dial_open(dial, &trunk->h2.conn, on_ready, true)
                    : ENOMEM;
    trunk->h2.is_held_back = true;
    if (error == 0)
        return trunk;
    close_trunk(trunk);
    errno = error;
    return NULL;
}

static bool has_room(const struct trunk *trunk)
{
    const struct h2_conn *h2 = &trunk->h2;
    unsigned learned = server_shelf(trunk)->max_streams;
    unsigned most = trunk->outcome != EINPROGRESS ? h2_max_streams(h2)
                    : learned > 0                 ? learned
                                                  : ASSUMED_MAX_STREAMS;
    return MAX(h2->held_streams, h2->open_streams) < most;
}

static struct trunk *find_trunk(struct shelf *shelf, struct terminus wanted)
{
    LIST_EACH (node, &shelf->trunks) {
        struct trunk *trunk = CONTAINER_OF(node, struct trunk, shelf_link);
        if (terminus_equal(&trunk->terminus, &wanted) && has_room(trunk))
            return trunk;
    }
    return NULL;
}

static void repay(struct dial *dial)
{
    int error = errno;
    gate_repay(dial->session->proxy->descriptors);
    dial_settle_pledge(dial, true);
    errno = error;
}

/* A trunk in use cannot be shed, so its first lane borrows a descriptor and its last repays it. One
 * with a PROXY header is a client's own, and each of its lanes has been covered already. */
struct h2_stream *trunk_join(struct shelf *shelf, struct dial *dial)
{
    struct trunk *trunk = find_trunk(shelf, dial_terminus(dial));
    bool borrows =
        dial->claim.proxy_version == PROXY_OFF && (!trunk || trunk->h2.held_streams == 0);
    if (borrows && !dial_borrow_for_trunk(dial, trunk != NULL)) {
        errno = EDQUOT;
        return NULL;
    }
    if (!trunk)
        trunk = open_trunk(shelf, dial);
    struct h2_stream *stream = trunk ? h2_stream_open(&trunk->h2) : NULL;
    if (stream) {
        trunk->is_idle = false;
        trunk->h2.carries_grpc |= server_shelf(trunk)->carries_grpc;
    } else if (borrows) {
        repay(dial);
    }
    return stream;
}

void trunk_leave(struct h2_stream *stream, struct dial *dial)
{
    const struct trunk *trunk = trunk_of(stream);
    server_shelf(trunk)->carries_grpc |= trunk->h2.carries_grpc;
    if (trunk->h2.held_streams == 1 && trunk->terminus.proxy_version == PROXY_OFF)
        repay(dial);
    else
        dial_settle_pledge(dial, false);
    h2_stream_release(stream);
}

int trunk_outcome(const struct h2_stream *stream)
{
    return trunk_of(stream)->outcome;
}

const char *trunk_tls_failure(const struct h2_stream *stream)
{
    return trunk_of(stream)->tls_failure;
}

bool trunk_has_room(const struct h2_stream *stream)
{
    return stream->h2->open_streams < h2_max_streams(stream->h2);
}

void trunk_doubt(const struct h2_stream *stream, nanos when)
{
    if (stream->h2->heard_at <= when)
        retire(trunk_of(stream));
}

void shelf_dismiss_trunks(struct shelf *shelf)
{
    LIST_EACH (node, &shelf->trunks)
        dismiss(CONTAINER_OF(node, struct trunk, shelf_link));
}

void trunks_review(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->trunks) {
        struct trunk *trunk = CONTAINER_OF(node, struct trunk, proxy_link);
        if (terminus_is_wanted(&trunk->terminus, proxy))
            continue;
        retire(trunk);
        h2_wake(&trunk->h2);
    }
}

void trunks_shed(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->trunks) {
        struct trunk *trunk = CONTAINER_OF(node, struct trunk, proxy_link);
        if (trunk->h2.held_streams == 0)
            close_trunk(trunk);
    }
}
