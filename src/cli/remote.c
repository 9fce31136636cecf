#include "cli/remote.h"

#include <errno.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "daemon/admin/answer.h"
#include "daemon/admin/default_path.h"
#include "io/socket.h"

#define REPLY_TIMEOUT_SECONDS 60
#define POLL_TIMEOUT_SECONDS 5

static int connect_to(const struct address *address, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(fd, &address->any, address_length(address)) != 0)
        return socket_close_on_error(fd);
    return fd;
}

static int connect_to_path(const char *path, struct address *found)
{
    errno = ENAMETOOLONG;
    int fd = address_from_path(found, path) ? connect_to(found, REPLY_TIMEOUT_SECONDS) : -1;
    if (fd < 0)
        print_error("cannot reach a daemon at %s: %s; %s", path, socket_error_text(errno),
                    errno == EACCES
                        ? "run this as the daemon's user, or widen admin.mode"
                        : "check that it is running, and if admin.socket has changed since it "
                          "started, give the old path with -s");
    return fd;
}

static int connect_to_default(const char *config_path, struct address *found)
{
    struct default_paths paths = default_paths_find(config_path, false);
    int fd = -1;
    for (size_t i = 0; i < paths.count && fd < 0; i++) {
        const struct address *address = config_path ? &paths.items[i].own : &paths.items[i].shared;
        *found = *address;
        fd = connect_to(address, REPLY_TIMEOUT_SECONDS);
        if (fd < 0 && errno == EACCES)
            return connect_to_path(address->local.sun_path, found);
    }
    if (fd < 0 && config_path)
        print_error("no daemon is running %s; start one, or name a running one with -s SOCKET",
                    config_path);
    else if (fd < 0)
        print_error("no daemon answers at the default stats socket; start one, or name yours with "
                    "-s SOCKET or -c FILE");
    return fd;
}

static int connect_from_config(const char *config_path, struct address *found)
{
    struct text path = {0};
    struct text messages = {0};
    int fd = -1;
    if (!config_find_admin_socket(config_path, &path, &messages)) {
        fputs(text_string(&messages), stderr);
        print_error("that file does not say where the daemon is; mend it, or use -s SOCKET");
    } else {
        fd = path.length > 0 ? connect_to_path(path.data, found)
                             : connect_to_default(config_path, found);
    }
    text_free(&path);
    text_free(&messages);
    return fd;
}

static bool send_and_receive(int fd, const char *line, struct text *reply)
{
    size_t length = strlen(line);
    if (send(fd, line, length, MSG_NOSIGNAL) != (ssize_t)length || shutdown(fd, SHUT_WR) != 0)
        return false;
    char buffer[65536];
    ssize_t received;
    do {
        received = recv(fd, buffer, sizeof buffer, 0);
        if (received > 0)
            text_add(reply, (struct slice){buffer, received});
    } while (received > 0 || (received < 0 && errno == EINTR));
    return received == 0 && !reply->failed;
}

static enum exit_status check_reply(struct slice reply)
{
    if (reply.length == 0)
        return fail("the daemon closed the connection without an answer; see its log");
    if (!slice_starts_with(reply, ADMIN_ERROR))
        return EXIT_DONE;
    fprintf(stderr, "evenkeel: %.*s", SLICE_ARGS(slice_from(reply, strlen(ADMIN_ERROR))));
    return EXIT_FAILED;
}

static int connect_from_flags(const struct invocation *invocation, struct address *found)
{
    const char *socket_path = flag_value(invocation, "socket");
    const char *config_path = flag_value(invocation, "config");
    return socket_path   ? connect_to_path(socket_path, found)
           : config_path ? connect_from_config(config_path, found)
                         : connect_to_default(NULL, found);
}

bool remote_find(const struct invocation *invocation, struct address *found)
{
    int fd = connect_from_flags(invocation, found);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

const char *remote_poll(const struct address *address, const char *line, struct text *reply)
{
    text_clear(reply);
    int fd = connect_to(address, POLL_TIMEOUT_SECONDS);
    bool is_whole = fd >= 0 && send_and_receive(fd, line, reply);
    int error = errno;
    if (fd >= 0)
        close(fd);
    if (!is_whole)
        return error == EAGAIN ? "it is silent" : socket_error_text(error);
    if (reply->length == 0 || slice_starts_with(text_slice(reply), ADMIN_ERROR))
        return "it gave no answer";
    return NULL;
}

int remote_open_stream(const struct address *address, const char *line)
{
    size_t length = strlen(line);
    int fd = connect_to(address, REPLY_TIMEOUT_SECONDS);
    if (fd >= 0 && send(fd, line, length, MSG_NOSIGNAL) != (ssize_t)length)
        return socket_close_on_error(fd);
    return fd;
}

enum exit_status remote_fetch(const struct invocation *invocation, const char *line,
                              struct text *reply)
{
    struct address address;
    int fd = connect_from_flags(invocation, &address);
    if (fd < 0)
        return EXIT_FAILED;
    text_clear(reply);
    enum exit_status status =
        send_and_receive(fd, line, reply)
            ? check_reply(text_slice(reply))
            : fail("no whole answer came from the daemon: %s; see its log",
                   errno == EAGAIN ? "it was silent for a minute" : socket_error_text(errno));
    close(fd);
    return status;
}

enum exit_status remote_print(const struct invocation *invocation, const char *line)
{
    struct text reply = {0};
    enum exit_status status = remote_fetch(invocation, line, &reply);
    if (status == EXIT_DONE)
        return print_result(&reply);
    text_free(&reply);
    return status;
}

enum exit_status remote_forward(const struct invocation *invocation)
{
    struct text line = {0};
    text_add_string(&line, invocation->command->name);
    ARRAY_EACH (operand, invocation->operands)
        words_add(&line, *operand);
    text_add_string(&line, "\n");
    enum exit_status status =
        line.failed ? fail("out of memory") : remote_print(invocation, line.data);
    text_free(&line);
    return status;
}
