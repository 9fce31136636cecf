#include "daemon/admin/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/admin/guard.h"
#include "io/socket.h"
#include "limit/client_key.h"

#define CLIENT_TIMEOUT (10 * SECOND)
#define STREAM_INTERVAL (20 * MILLISECOND)
#define MAX_LAST_STREAM_READS 64
#define MAX_TASKS 256
#define FORWARD_TIMEOUT_SECONDS 60
#define ACCEPT_RETRY_DELAY (100 * MILLISECOND)

struct admin_client {
    struct list link;
    struct admin_server *server;
    struct conn conn;
    struct timer timer;
    struct text request;
    struct text reply;
    struct task task;
    struct admin_job *admin_job; /* what the task left to another thread, or NULL */
    struct job job;
    struct admin_stream *stream; /* NULL unless the reply is one */
    struct admin_check *check;   /* NULL unless its sign-in is being checked */
    struct peers peers;
    enum admin_progress progress;
};

static void list_client(struct admin_client *client)
{
    list_append(&client->server->clients, &client->link);
    client->server->client_count++;
    timer_start(&client->timer, CLIENT_TIMEOUT);
}

static void unlist_client(struct admin_client *client)
{
    list_remove(&client->link);
    client->server->client_count--;
    timer_stop(&client->timer);
}

static void end_check(struct admin_client *client)
{
    admin_check_release(client->check);
    client->check = NULL;
    list_remove(&client->link);
    client->server->checked_count--;
    list_client(client);
}

static void close_client(struct admin_client *client)
{
    if (client->check)
        end_check(client);
    if (client->stream) {
        list_remove(&client->link);
        timer_stop(&client->timer);
        client->stream->close(client->stream);
    } else {
        unlist_client(client);
    }
    conn_close(&client->conn);
    text_free(&client->request);
    text_free(&client->reply);
    free(client);
}

static void send_reply(struct admin_client *client)
{
    client->progress = ADMIN_ANSWERED;
    conn_write(&client->conn, client->reply.failed ? slice_of(ADMIN_ERROR "out of memory\n")
                                                   : text_slice(&client->reply));
    text_free(&client->reply);
    loop_refresh_time(client->conn.context->loop);
    timer_start(&client->timer, CLIENT_TIMEOUT);
}

/* A command that waited behind an upgrade is meant for the new process. Returns false if no new
 * process can be reached. */
static bool forward(struct admin_client *client)
{
    const struct address *address = client->server->successor;
    struct timeval timeout = {.tv_sec = FORWARD_TIMEOUT_SECONDS};
    int fd = address_is_unix(address) ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return false;
    bool is_connected = setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
                        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
                        connect(fd, &address->any, address_length(address)) == 0;
    if (is_connected &&
        !(file_write_to(fd, text_slice(&client->request)) && shutdown(fd, SHUT_WR) == 0 &&
          file_read_from(fd, SIZE_MAX / 2, &client->reply))) {
        text_free(&client->reply);
        text_add_string(&client->reply,
                        ADMIN_ERROR "the new process gave no whole answer; see its log\n");
    }
    close(fd);
    return is_connected;
}

static void run_task(struct task *task)
{
    struct admin_client *client = CONTAINER_OF(task, struct admin_client, task);
    struct admin_server *server = client->server;
    task_unlock(server->tasks);
    if (!forward(client))
        client->admin_job = admin_answer_in_task(&server->api, text_slice(&client->request),
                                                 server->tasks, &client->reply);
    text_free(&client->request);
    task_lock(server->tasks);
}

static void on_client_ready(struct conn *conn);

static void send_late_reply(struct admin_client *client)
{
    struct admin_server *server = client->server;
    server->task_count--;
    server->conns->loop->stopping |= server->is_closing;
    list_client(client);
    send_reply(client);
    on_client_ready(&client->conn);
}

static void run_job(struct job *job)
{
    struct admin_job *admin_job = CONTAINER_OF(job, struct admin_client, job)->admin_job;
    admin_job->run(admin_job);
}

static void on_job_done(struct job *job)
{
    struct admin_client *client = CONTAINER_OF(job, struct admin_client, job);
    job_release(job);
    admin_finish_job(client->admin_job, &client->reply);
    send_late_reply(client);
}

/* The job is part of the client, and is freed with it. */
static void keep_job(struct job *job UNUSED)
{
}

/* A job is posted before the next task starts. So an upgrade, which later asks the same thread to
 * release its files, waits for the job. */
static void on_task_done(struct task *task)
{
    static const struct job_kind kind = {run_job, on_job_done, keep_job};
    struct admin_client *client = CONTAINER_OF(task, struct admin_client, task);
    if (!client->admin_job) {
        send_late_reply(client);
        return;
    }
    job_init(&client->job, &kind, client->server->conns->loop);
    job_start(&client->job, client->admin_job->runner);
}

/* The client is kept until its task is done, even if it disconnects. */
static void submit_task(struct admin_client *client)
{
    struct admin_server *server = client->server;
    bool is_under_limit = server->task_count < MAX_TASKS;
    task_init(&client->task, run_task, on_task_done);
    if (is_under_limit && task_submit(server->tasks, &client->task)) {
        server->task_count++;
        unlist_client(client);
        return;
    }
    text_printf(&client->reply, ADMIN_ERROR "%s; nothing was done\n",
                is_under_limit ? "this process is exiting" : "too many commands are waiting");
    send_reply(client);
}

/* Returns whether the stream may have more that the client can take at once. */
static bool write_stream(struct admin_client *client)
{
    if (conn_is_congested(&client->conn))
        return false;
    text_clear(&client->reply);
    bool has_more = client->stream->read(client->stream, &client->reply);
    if (client->reply.failed)
        conn_fail(&client->conn);
    else if (client->reply.length > 0)
        conn_write(&client->conn, text_slice(&client->reply));
    return has_more;
}

/* A client may close only its sending side, as netcat does, and go on reading. */
static bool has_left(const struct conn *conn)
{
    struct pollfd hangup = {.fd = conn->fd};
    return conn->broken || conn->write_failed || (conn->peer_ended && poll(&hangup, 1, 0) > 0);
}

static void on_stream_timer(struct timer *timer)
{
    struct admin_client *client = CONTAINER_OF(timer, struct admin_client, timer);
    if (has_left(&client->conn))
        close_client(client);
    else
        timer_start(timer, write_stream(client) ? 0 : STREAM_INTERVAL);
}

static void begin_stream(struct admin_client *client)
{
    struct admin_server *server = client->server;
    client->stream = admin_open_stream(&server->api, text_slice(&client->request), &client->reply);
    send_reply(client);
    if (!client->stream)
        return;
    unlist_client(client);
    list_append(&server->streams, &client->link);
    client->timer.on_expiry = on_stream_timer;
    timer_start(&client->timer, STREAM_INTERVAL);
}

/* Sends what the socket takes at once, and closes the client. */
static void end_stream(struct admin_client *client)
{
    bool has_more = true;
    for (int reads = 0; reads < MAX_LAST_STREAM_READS && has_more; reads++)
        has_more = write_stream(client);
    if (!has_more && !conn_is_congested(&client->conn) && !client->conn.broken)
        conn_write(&client->conn, slice_of(ADMIN_STREAM_END));
    close_client(client);
}

static void send_verdict(struct admin_client *client, const struct admin_verdict *verdict)
{
    admin_answer_checked(&client->server->api, text_slice(&client->request), verdict,
                         &client->reply);
    if (client->check)
        end_check(client);
    send_reply(client);
}

static void on_checked(void *self, const struct admin_verdict *verdict)
{
    struct admin_client *client = self;
    send_verdict(client, verdict);
    on_client_ready(&client->conn);
}

/* Returns the oldest check of the address that has the most, so a flood displaces only itself. */
static struct admin_client *check_to_give_up(struct admin_server *server)
{
    struct admin_client *chosen = NULL;
    unsigned most = 0;
    LIST_EACH (node, &server->checked) {
        struct admin_client *client = CONTAINER_OF(node, struct admin_client, link);
        uint64_t key = client_key_of(&client->peers.client);
        unsigned count = 0;
        LIST_EACH (other, &server->checked)
            count +=
                client_key_of(&CONTAINER_OF(other, struct admin_client, link)->peers.client) == key;
        if (count > most) {
            most = count;
            chosen = client;
        }
    }
    return chosen;
}

static void read_peers(struct admin_client *client)
{
    struct address ends[2] = {0};
    socklen_t lengths[] = {sizeof ends[0].local, sizeof ends[1].local};
    if (getpeername(client->conn.fd, &ends[0].any, &lengths[0]) == 0 &&
        getsockname(client->conn.fd, &ends[1].any, &lengths[1]) == 0)
        client->peers = (struct peers){ip_of(&ends[0]), ip_of(&ends[1]), address_port(&ends[0]),
                                       address_port(&ends[1])};
}

/* The client needs no timer, since every check has a time limit of its own. */
static void begin_check(struct admin_client *client)
{
    struct admin_server *server = client->server;
    if (server->checked_count >= ADMIN_MAX_CLIENTS)
        on_checked(check_to_give_up(server), &admin_unavailable);
    read_peers(client);
    client->check = admin_check_start(server->api.context, text_slice(&client->request),
                                      &client->peers, on_checked, client);
    if (!client->check) {
        send_verdict(client, &admin_unavailable);
        return;
    }
    unlist_client(client);
    list_append(&server->checked, &client->link);
    server->checked_count++;
}

static void answer_if_complete(struct admin_client *client, bool at_eof)
{
    client->progress =
        admin_answer(&client->server->api, text_slice(&client->request), at_eof, &client->reply);
    if (client->progress == ADMIN_ANSWERED)
        send_reply(client);
    else if (client->progress == ADMIN_NEEDS_TASK)
        submit_task(client);
    else if (client->progress == ADMIN_NEEDS_STREAM)
        begin_stream(client);
    else if (client->progress == ADMIN_NEEDS_CHECK)
        begin_check(client);
}

static void on_client_ready(struct conn *conn)
{
    struct admin_client *client = CONTAINER_OF(conn, struct admin_client, conn);
    char *buffer = conn->context->scratch;
    while (client->progress == ADMIN_INCOMPLETE && !client->request.failed) {
        ssize_t length = conn_read(conn, buffer, CONN_SCRATCH_SIZE);
        if (length < 0)
            break;
        text_add(&client->request, (struct slice){buffer, length});
        answer_if_complete(client, length == CONN_EOF);
    }
    if (client->stream)
        timer_start(&client->timer, 0); /* the client may have caught up, or left */
    if (client->progress == ADMIN_NEEDS_TASK || client->stream)
        return;
    if (conn->broken || client->request.failed ||
        (client->progress == ADMIN_ANSWERED && !conn_is_congested(conn)))
        close_client(client);
}

static void on_client_timeout(struct timer *timer)
{
    close_client(CONTAINER_OF(timer, struct admin_client, timer));
}

/* At the limit the oldest client is closed, so stalled clients can never lock the operator out. */
static void add_client(struct admin_server *server, int fd)
{
    if (server->client_count >= ADMIN_MAX_CLIENTS)
        close_client(CONTAINER_OF(server->clients.next, struct admin_client, link));
    struct admin_client *client = calloc(1, sizeof *client);
    if (!client) {
        close(fd);
        return;
    }
    client->server = server;
    timer_init(&client->timer, server->conns->loop, on_client_timeout);
    list_client(client);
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
    list_init(&server->streams);
    list_init(&server->checked);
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
    server->is_closing = true;
    while (server->task_count > 0) {
        server->conns->loop->stopping = false;
        loop_run(server->conns->loop);
    }
    if (server->clients.next) { /* a server that never opened has no lists */
        LIST_EACH (node, &server->streams)
            end_stream(CONTAINER_OF(node, struct admin_client, link));
        LIST_EACH (node, &server->checked)
            close_client(CONTAINER_OF(node, struct admin_client, link));
        LIST_EACH (node, &server->clients)
            close_client(CONTAINER_OF(node, struct admin_client, link));
    }
    admin_server_stop_accepting(server);
}
