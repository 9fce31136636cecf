/* Listing and closing open connections, each on its own worker. */
#include <inttypes.h>

#include "base/log.h"
#include "daemon/admin/commands.h"
#include "io/socket.h"
#include "observe/grid.h"
#include "proxy/session.h"

#define MOST_LISTED_BY_A_WORKER 10000
#define STAMPS 1000

struct row {
    uint64_t id;
    struct peers peers;
    nanos age;
    struct traffic traffic;
    const char *listener; /* these last until this thread's next sweep */
    const struct backend_state *backend;
};

struct census {
    struct worker_context *worker;
    struct text rows;
    size_t left_out;
    uint64_t id_to_close;
    bool has_closed;
};

/* The time tells it from a later connection that has the same descriptor. */
static uint64_t id_of(const struct session *session, const struct conn *conn)
{
    return (uint64_t)conn->fd * STAMPS + session->opened_at % STAMPS;
}

static void count_sessions(void *argument)
{
    struct census *census = argument;
    size_t listed = 0;
    LIST_EACH (node, &census->worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        struct session_info facts = session->kind->info(session);
        if (!facts.conn || listed++ >= MOST_LISTED_BY_A_WORKER) {
            census->left_out += facts.conn != NULL;
            continue;
        }
        struct row row = {
            id_of(session, facts.conn),     session->peers,
            session_age(session),           facts.traffic,
            session->listener->record.name, facts.endpoint ? facts.endpoint->backend : NULL};
        socket_traffic(facts.conn->fd, &row.traffic);
        text_add(&census->rows, (struct slice){(const char *)&row, sizeof row});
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
    struct census census = {0};
    ARRAY_EACH (worker, daemon->workers) {
        census.worker = &worker->context;
        loop_call(&worker->loop, count_sessions, &census);
    }
    struct grid grid = {.alignment = "rlllrrr"};
    grid_add(&grid, "ID\tCLIENT\tLISTENER\tBACKEND\tAGE\tIN\tOUT");
    for (size_t i = 0; i < census.rows.length / sizeof(struct row); i++)
        add_row(&grid, (const struct row *)census.rows.data + i);
    grid_finish(&grid, out);
    if (census.left_out > 0)
        text_printf(out, "and %zu more\n", census.left_out);
    out->failed |= census.rows.failed;
    text_free(&census.rows);
    return true;
}

static void close_session(void *argument)
{
    struct census *census = argument;
    LIST_EACH (node, &census->worker->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        const struct conn *conn = session->kind->info(session).conn;
        if (conn && id_of(session, conn) == census->id_to_close) {
            session->kind->abort(session);
            census->has_closed = true;
            return;
        }
    }
}

bool close_connection(void *context, const struct words *words, struct text *out)
{
    struct daemon *daemon = context;
    struct census census = {0};
    bool is_number = slice_to_number(slice_of(words->items[0]), &census.id_to_close);
    ARRAY_EACH (worker, daemon->workers) {
        census.worker = &worker->context;
        if (is_number && !census.has_closed)
            loop_call(&worker->loop, close_session, &census);
    }
    text_add_string(out, census.has_closed
                             ? "closed\n"
                             : "no open connection has that id; 'connections' lists them\n");
    if (census.has_closed)
        log_info("connection %" PRIu64 " was closed by command", census.id_to_close);
    return census.has_closed;
}
