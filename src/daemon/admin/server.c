#include "daemon/admin/server.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/socket.h"

#define CLIENT_TIMEOUT (10 * SECOND)
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)

struct admin_client {
    struct list link;
    struct admin_server *server;
    struct conn conn;
    struct timer timer;
    struct text request;
    bool is_answered;
};

static void close_client(struct admin_client *client)
{
    list_remove(&client->link);
    client->server->client_count--;
    timer_stop(&client->timer);
    conn_close(&client->conn);
    text_free(&client->request);
    free(client);
}

static void answer_if_complete(struct admin_client *client, bool at_eof)
{
    struct text reply = {0};
    client->is_answered =
        admin_answer(&client->server->api, text_slice(&client->request), at_eof, &reply);
    if (client->is_answered) {
        conn_write(&client->conn,
                   reply.failed ? slice_of(ADMIN_ERROR "out of memory\n") : text_slice(&reply));
        loop_refresh_time(client->conn.context->loop);
        timer_start(&client->timer, CLIENT_TIMEOUT);
    }
    text_free(&reply);
}

static void on_client_ready(struct conn *conn)
{
    struct admin_client *client = CONTAINER_OF(conn, struct admin_client, conn);
    char *buffer = conn->context->scratch;
    while (!client->is_answered && !client->request.failed) {
        ssize_t length = conn_read(conn, buffer, CONN_SCRATCH_SIZE);
        if (length < 0)
            break;
        text_add(&client->request, (struct slice){buffer, length});
        answer_if_complete(client, length == CONN_EOF);
    }
    if (conn->broken || client->request.failed || (client->is_answered && !conn_is_congested(conn)))
        close_client(client);
}

static void on_client_timeout(struct timer *timer)
{
    close_client(CONTAINER_OF(timer, struct admin_client, timer));
}

/* The oldest makes room, so that stalled clients can never lock the operator out. */
static void add_client(struct admin_server *server, int fd)
{
    if (server->client_count == ADMIN_MAX_CLIENTS)
        close_client(CONTAINER_OF(server->clients.next, struct admin_client, link));
    struct admin_client *client = calloc(1, sizeof *client);
    if (!client) {
        close(fd);
        return;
    }
    client->server = server;
    server->client_count++;
    list_append(&server->clients, &client->link);
    timer_init(&client->timer, server->conns->loop, on_client_timeout);
    timer_start(&client->timer, CLIENT_TIMEOUT);
    if (!conn_open(&client->conn, server->conns, fd, on_client_ready))
        close_client(client);
}

static void on_readable(evutil_socket_t listening, short what UNUSED, void *argument)
{
    struct admin_server *server = argument;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        add_client(server, fd);
    } else if (is_local_shortage(errno)) {
        event_del(&server->readable);
        timer_start(&server->pause, ACCEPT_RETRY_DELAY);
    }
}

static void resume(struct timer *timer)
{
    struct admin_server *server = CONTAINER_OF(timer, struct admin_server, pause);
    if (event_add(&server->readable, NULL) != 0)
        timer_start(timer, ACCEPT_RETRY_DELAY);
}

static void start_accepting(struct admin_server *server, struct binding *binding)
{
    server->binding = binding;
    struct loop *loop = server->conns->loop;
    timer_init(&server->pause, loop, resume);
    event_assign(&server->readable, loop->base, server->binding->fds[0], EV_READ | EV_PERSIST,
                 on_readable, server);
    resume(&server->pause);
}

void admin_server_adopt(struct admin_server *server, struct binding *binding)
{
    list_init(&server->clients);
    start_accepting(server, binding);
}

bool admin_server_rebind(struct admin_server *server, mode_t mode)
{
    struct binding *binding = binding_open(
        &server->binding->address, (struct listen_options){.socket_count = 1, .mode = mode});
    if (!binding)
        return false;
    admin_server_stop_accepting(server);
    start_accepting(server, binding);
    return true;
}

bool admin_server_open(struct admin_server *server, const struct address *address, mode_t mode)
{
    struct binding *binding =
        binding_open(address, (struct listen_options){.socket_count = 1, .mode = mode});
    if (binding)
        admin_server_adopt(server, binding);
    return binding != NULL;
}

void admin_server_stop_accepting(struct admin_server *server)
{
    if (!server->binding)
        return;
    timer_stop(&server->pause);
    event_del(&server->readable);
    binding_close(server->binding);
    server->binding = NULL;
}

void admin_server_close(struct admin_server *server)
{
    if (server->client_count > 0) { /* the list of one that never opened is not set up */
        LIST_EACH (node, &server->clients)
            close_client(CONTAINER_OF(node, struct admin_client, link));
    }
    admin_server_stop_accepting(server);
}
