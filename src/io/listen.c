#include "io/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/socket.h"

#define BACKLOG INT_MAX /* the kernel cuts it down to net.core.somaxconn */

/* Accepted sockets inherit these options, which saves setting them on each one. */
static bool set_tcp_options(int fd, const struct address *address)
{
    return socket_set(fd, SOL_SOCKET, SO_REUSEADDR, true) &&
           socket_set(fd, IPPROTO_TCP, TCP_NODELAY, true) && socket_keep_alive(fd) &&
           (address->any.sa_family != AF_INET6 ||
            socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, !address->both_families));
}

/* The first socket binds without SO_REUSEPORT, and sets it only once it is listening. A second
 * daemon therefore fails to bind, instead of silently taking half of the clients. */
static int listen_tcp(const struct address *address, bool reuse_port)
{
    struct address ipv4_only = {.v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port}};
    int fd = socket_open(address);
    if (fd < 0 && errno == EAFNOSUPPORT && address->both_families) {
        address = &ipv4_only;
        fd = socket_open(address);
    }
    if (fd < 0)
        return -1;
    if (!set_tcp_options(fd, address) || !socket_set(fd, SOL_SOCKET, SO_REUSEPORT, reuse_port) ||
        bind(fd, &address->any, address_length(address)) != 0 || listen(fd, BACKLOG) != 0 ||
        !socket_set(fd, SOL_SOCKET, SO_REUSEPORT, true))
        return socket_close_on_error(fd);
    return fd;
}

static bool remove_if_stale(const struct address *address)
{
    struct stat file;
    if (lstat(address->local.sun_path, &file) != 0)
        return errno == ENOENT;
    if (!S_ISSOCK(file.st_mode)) {
        errno = ENOTSOCK;
        return false;
    }
    int fd = socket_connect(address, CONNECT_DEFAULT);
    if (fd < 0 && errno == ECONNREFUSED)
        return unlink(address->local.sun_path) == 0;
    if (fd >= 0)
        close(fd);
    if (fd >= 0 || errno == EAGAIN || errno == EPROTOTYPE)
        errno = EADDRINUSE;
    return false;
}

/* Never follows a symbolic link, since root may be working in a folder that another user can write
 * to. */
static bool change_mode(const char *path, const struct stat *file, mode_t mode)
{
    return (file->st_mode & ALLPERMS) == mode ||
           fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) == 0;
}

/* bind() creates the file with the socket's mode less the umask, so it is never too permissive. */
static int listen_unix(struct binding *binding, mode_t mode)
{
    const struct address *address = &binding->address;
    int fd = remove_if_stale(address) ? socket_open(address) : -1;
    if (fd < 0)
        return -1;
    struct stat file;
    if (fchmod(fd, mode) != 0 || bind(fd, &address->any, address_length(address)) != 0 ||
        lstat(address->local.sun_path, &file) != 0)
        return socket_close_on_error(fd);
    binding->inode = file.st_ino;
    binding->mode = mode;
    if (!change_mode(address->local.sun_path, &file, mode) || listen(fd, BACKLOG) != 0)
        return socket_close_on_error(fd);
    return fd;
}

struct binding *binding_open(const struct address *address, struct listen_options options)
{
    unsigned socket_count = address_is_unix(address) ? 1 : options.socket_count;
    struct binding *binding = calloc(1, sizeof *binding + socket_count * sizeof(int));
    if (!binding)
        return NULL;
    binding->address = *address;
    while (binding->count < socket_count) {
        int fd = address_is_unix(address)
                     ? listen_unix(binding, options.mode)
                     : listen_tcp(address, binding->count > 0 || options.overlaps_own);
        if (fd < 0) {
            int error = errno;
            binding_close(binding);
            errno = error;
            return NULL;
        }
        binding->fds[binding->count++] = fd;
    }
    return binding;
}

/* Probes with a datagram socket, which makes no connection: a live listener gives EPROTOTYPE. */
static bool has_no_listener(const struct address *address)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool is_refused =
        connect(fd, &address->any, address_length(address)) != 0 && errno == ECONNREFUSED;
    close(fd);
    return is_refused;
}

bool binding_add_socket(struct binding **binding, const struct address *address, int fd)
{
    unsigned count = *binding ? (*binding)->count : 0;
    struct binding *grown = realloc(*binding, sizeof *grown + (count + 1) * sizeof(int));
    if (!grown)
        return false;
    struct stat file;
    bool has_file = address_is_unix(address) && lstat(address->local.sun_path, &file) == 0 &&
                    S_ISSOCK(file.st_mode) && !has_no_listener(address);
    grown->address = *address;
    grown->inode = has_file ? file.st_ino : 0;
    grown->mode = 0;
    grown->is_handed_over = true;
    grown->count = count + 1;
    grown->fds[count] = fd;
    *binding = grown;
    return true;
}

struct binding *binding_grow(struct binding *binding, unsigned socket_count)
{
    struct address address = binding->address;
    while (!address_is_unix(&address) && binding->count < socket_count) {
        int fd = listen_tcp(&address, true);
        if (fd < 0 || (!binding_add_socket(&binding, &address, fd) && socket_close_on_error(fd)))
            break;
    }
    return binding;
}

/* EACCES does not count: after a change of user, a parent folder may be closed to this process but
 * not to clients. */
bool binding_is_unreachable(const struct binding *binding)
{
    struct stat file;
    if (!address_is_unix(&binding->address))
        return false;
    if (lstat(binding->address.local.sun_path, &file) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return file.st_ino != binding->inode;
}

void binding_set_mode(struct binding *binding, mode_t mode, struct text *warnings)
{
    const char *path = binding->address.local.sun_path;
    struct stat file;
    if (!address_is_unix(&binding->address) || binding_is_unreachable(binding))
        return;
    if (lstat(path, &file) == 0 ? change_mode(path, &file, mode) : binding->mode == mode)
        binding->mode = mode;
    else
        text_printf(warnings, "cannot give %s the mode %04o: %s\n", path, mode, strerror(errno));
}

static const char *advice_for(const struct address *address, int error)
{
    switch (error) {
    case EADDRINUSE:
        return "the address is in use by another process; stop that one, or choose another address";
    case EADDRNOTAVAIL:
        return "this machine does not have that address; 'ip address' lists those it has";
    case ENOTSOCK:
        return "a file that is not a socket is in the way; move it, or choose another path";
    case ENOENT:
        return "its folder does not exist; create it, or choose another path";
    case EACCES:
        return address_is_unix(address)
                   ? "permission denied; choose a folder that this user can write to"
                   : "permission denied; a port below 1024 needs root or CAP_NET_BIND_SERVICE";
    case EMFILE:
        return "too many open files; raise the hard limit (ulimit -Hn)";
    default:
        return strerror(error);
    }
}

void binding_explain(const struct address *address, int error, struct text *out)
{
    text_printf(out, "cannot listen on %s: %s", address_format(address).string,
                advice_for(address, error));
}

void binding_close_socket(struct binding *binding, unsigned socket_index)
{
    if (binding->fds[socket_index] >= 0)
        close(binding->fds[socket_index]);
    binding->fds[socket_index] = -1;
}

void binding_close(struct binding *binding)
{
    if (!binding)
        return;
    struct stat file;
    const char *path = binding->address.local.sun_path;
    if (binding->inode != 0 && !binding->is_handed_over && lstat(path, &file) == 0 &&
        file.st_ino == binding->inode)
        (void)unlink(path); /* if the file stays, the next start replaces it */
    for (unsigned socket_index = 0; socket_index < binding->count; socket_index++)
        binding_close_socket(binding, socket_index);
    free(binding);
}
