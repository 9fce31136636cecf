/* The `connections` commands, which ask each worker to list or close its own connections. */
#include <inttypes.h>

#include "base/log.h"
#include "daemon/admin/commands.h"
#include "io/socket.h"
#include "observe/grid.h"
#include "proxy/session.h"

#define MAX_LISTED_PER_WORKER 10000
#define IDS_PER_DESCRIPTOR 1000

struct row {
    uint64_t id;
    struct peers peers;
    nanos age;
    struct traffic traffic;
    const char *listener; /* both pointers last until the next task that sweeps */
    const struct backend_state *backend;
};

struct session_query {
    struct worker_context *worker;
    struct text rows;
    size_t omitted;
    uint64_t id_to_close;
    bool has_closed;
};

/* The opening time distinguishes a connection from a later one with the same descriptor. */
static uint64_t id_of(const struct session *session, const struct conn *conn)
{
    return (uint64_t)conn->fd * IDS_PER_DESCRIPTOR + session->opened_at % IDS_PER_DESCRIPTOR;
}

static void list_sessions(void *argument)
{
    struct session_query *query = argument;
    size_t listed = 0;
    LIST_EACH (node, &query->worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        struct session_info info = session->kind->info(session);
        if (!info.conn || listed++ >= MAX_LISTED_PER_WORKER) {
            query->omitted += info.conn != NULL;
            continue;
        }
        struct row row = {
            id_of(session, info.conn),      session->peers,
            session_age(session),           info.traffic,
            session->listener->record.name, info.endpoint ? info.endpoint->backend : NULL};
        socket_traffic(info.conn->fd, &row.traffic);
        text_add(&query->rows, (struct slice){(const char *)&row, sizeof row});
    }
}

static void add_row(struct grid *grid, const struct row *row)
{
    struct address client = address_of(&row->peers.client, row->peers.client_port);
    grid_add(grid, "%" PRIu64 "\t%s", row->id,
             ip_is_known(&row->peers.client) ? address_format(&client).string : "unix");
    grid_add_text(grid, row->listener);
    if (row->backend)
        grid_add(grid, "%s/%s", row->backend->pool->record.name, row->backend->record.name);
    else
        grid_add(grid, "-");
    grid_add(grid, "%s\t%" PRIu64 "\t%" PRIu64,
             duration_format(row->age - row->age % SECOND).string, row->traffic.received,
             row->traffic.sent);
}

bool show_connections(void *context, const struct words *words UNUSED, struct text *out)
{
    struct daemon *daemon = context;
    struct session_query query = {0};
    task_unlock(&daemon->tasks);
    ARRAY_EACH (worker, daemon->workers) {
        query.worker = &worker->context;
        loop_call(&worker->loop, list_sessions, &query);
    }
    struct grid grid = {.alignment = "rlllrrr"};
    grid_add(&grid, "ID\tCLIENT\tLISTENER\tBACKEND\tAGE\tIN\tOUT");
    for (size_t i = 0; i < query.rows.length / sizeof(struct row); i++)
        add_row(&grid, (const struct row *)query.rows.data + i);
    grid_finish(&grid, out);
    if (query.omitted > 0)
        text_printf(out, "and %zu more\n", query.omitted);
    out->failed |= query.rows.failed;
    text_free(&query.rows);
    task_lock(&daemon->tasks);
    return true;
}

static void close_session(void *argument)
{
    struct session_query *query = argument;
    LIST_EACH (node, &query->worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        const struct conn *conn = session->kind->info(session).conn;
        if (conn && id_of(session, conn) == query->id_to_close) {
            session->kind->abort(session);
            query->has_closed = true;
            return;
        }
    }
}

bool close_connection(void *context, const struct words *words, struct text *out)
{
    struct daemon *daemon = context;
    struct session_query query = {0};
    bool is_number = slice_to_number(slice_of(words->items[0]), &query.id_to_close);
    ARRAY_EACH (worker, daemon->workers) {
        query.worker = &worker->context;
        if (is_number && !query.has_closed)
            loop_call(&worker->loop, close_session, &query);
    }
    text_add_string(out, query.has_closed
                             ? "closed\n"
                             : "no open connection has that id; 'connections' lists them\n");
    if (query.has_closed)
        log_info("connection %" PRIu64 " was closed by command", query.id_to_close);
    return query.has_closed;
}
