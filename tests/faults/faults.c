/* Wraps the calls that are named here in a test build, to make the Nth of them fail. A test sets N,
 * and reads which call failed, in the file that EVENKEEL_FAULTS names. With EVENKEEL_LAG_MS, a
 * thread pauses after each send, as it may on a busy machine. A test can also name a call or a
 * thread in that file, to hold it back as a slow disk would. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <nghttp2/nghttp2.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

struct event;

static struct control {
    _Atomic int64_t countdown; /* no call fails unless this is positive */
    char failed[56];
    char only[32]; /* if not empty, only this call is counted */
    _Atomic int64_t is_holding;
    _Atomic int64_t held_calls;
    char held_name[32];
} * control;

static long lag_ms;

int __real_open64(const char *a, int b, int c);

__attribute__((constructor)) static void map_control(void)
{
    const char *path = getenv("EVENKEEL_FAULTS");
    int fd = path ? __real_open64(path, O_RDWR | O_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        abort();
    close(fd);
}

__attribute__((constructor)) static void read_lag(void)
{
    const char *lag = getenv("EVENKEEL_LAG_MS");
    lag_ms = lag ? strtol(lag, NULL, 10) : 0;
}

/* A thread that a slow disk has held may still call OpenSSL while the process exits. */
__attribute__((destructor)) static void check_that_openssl_works(void)
{
    if (!OPENSSL_init_crypto(0, NULL))
        abort();
}

/* A release build sends through syscall(). */
static void lag_after(const char *name, intptr_t first_argument)
{
    if (lag_ms == 0)
        return;
    int error = errno;
    if (strstr(name, "send") || strcmp(name, "splice") == 0 ||
        (strcmp(name, "syscall") == 0 && first_argument == SYS_sendto))
        usleep(lag_ms * 1000);
    errno = error;
}

static void wait_while_held(const char *name)
{
    char thread[16];
    if (!control || !control->is_holding || prctl(PR_GET_NAME, thread) != 0 ||
        (strcmp(control->held_name, name) != 0 && strcmp(control->held_name, thread) != 0))
        return;
    control->held_calls++;
    while (control->is_holding)
        usleep(1000);
}

static bool is_due(const char *name, int error)
{
    if (!control || control->countdown <= 0 ||
        (control->only[0] && strcmp(control->only, name) != 0) || --control->countdown != 0)
        return false;
    memccpy(control->failed, name, '\0', sizeof control->failed);
    errno = error;
    return true;
}

/* The Makefile finds the calls to wrap by searching for this macro's name. */
#define WRAP(name, type, failure, error, parameters, ...)                          \
    type __real_##name parameters;                                                 \
    type __wrap_##name parameters;                                                 \
    type __wrap_##name parameters                                                  \
    {                                                                              \
        wait_while_held(#name);                                                    \
        type result = is_due(#name, error) ? failure : __real_##name(__VA_ARGS__); \
        lag_after(#name, (intptr_t)a);                                             \
        return result;                                                             \
    }

/* clang-format off */
WRAP(malloc, void *, NULL, ENOMEM, (size_t a), a)
WRAP(calloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
WRAP(realloc, void *, NULL, ENOMEM, (void *a, size_t b), a, b)
WRAP(reallocarray, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), a, b, c)
WRAP(aligned_alloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
WRAP(strdup, char *, NULL, ENOMEM, (const char *a), a)
WRAP(strndup, char *, NULL, ENOMEM, (const char *a, size_t b), a, b)

WRAP(socket, int, -1, EMFILE, (int a, int b, int c), a, b, c)
WRAP(bind, int, -1, ENOMEM, (int a, void *b, socklen_t c), a, b, c)
WRAP(listen, int, -1, ENOMEM, (int a, int b), a, b)
WRAP(accept4, int, -1, ENFILE, (int a, void *b, void *c, int d), a, b, c, d)
WRAP(connect, int, -1, EADDRNOTAVAIL, (int a, void *b, socklen_t c), a, b, c)
WRAP(setsockopt, int, -1, ENOBUFS, (int a, int b, int c, void *d, socklen_t e), a, b, c, d, e)
WRAP(getsockopt, int, -1, ENOBUFS, (int a, int b, int c, void *d, void *e), a, b, c, d, e)
WRAP(getsockname, int, -1, ENOBUFS, (int a, void *b, void *c), a, b, c)
WRAP(shutdown, int, -1, ENOBUFS, (int a, int b), a, b)
WRAP(send, ssize_t, -1, ENOBUFS, (int a, void *b, size_t c, int d), a, b, c, d)
WRAP(syscall, long, -1, ENOBUFS, (long a, long b, long c, long d, long e, long f, long g),
     a, b, c, d, e, f, g)
WRAP(sendmsg, ssize_t, -1, ENOBUFS, (int a, void *b, int c), a, b, c)
WRAP(recv, ssize_t, -1, ENOMEM, (int a, void *b, size_t c, int d), a, b, c, d)
WRAP(splice, ssize_t, -1, ENOMEM, (int a, void *b, int c, void *d, size_t e, int f), a, b, c, d, e, f)
WRAP(vmsplice, ssize_t, -1, ENOMEM, (int a, void *b, size_t c, int d), a, b, c, d)
WRAP(poll, int, -1, ENOMEM, (void *a, unsigned long b, int c), a, b, c)
WRAP(pipe2, int, -1, EMFILE, (int *a, int b), a, b)
WRAP(eventfd, int, -1, EMFILE, (unsigned a, int b), a, b)
WRAP(timerfd_create, int, -1, EMFILE, (int a, int b), a, b)
WRAP(signalfd, int, -1, EMFILE, (int a, void *b, int c), a, b, c)
WRAP(posix_spawn, int, EAGAIN, EAGAIN, (void *a, void *b, void *c, void *d, void *e, void *f),
     a, b, c, d, e, f)
WRAP(pthread_create, int, EAGAIN, EAGAIN, (void *a, void *b, void *c, void *d), a, b, c, d)

WRAP(getaddrinfo, int, EAI_MEMORY, ENOMEM,
     (const char *a, const char *b, const struct addrinfo *c, struct addrinfo **d), a, b, c, d)
WRAP(open64, int, -1, EMFILE, (const char *a, int b, int c), a, b, c)
WRAP(openat64, int, -1, EMFILE, (int a, const char *b, int c, int d), a, b, c, d)
WRAP(read, ssize_t, -1, EIO, (int a, void *b, size_t c), a, b, c)
WRAP(pread64, ssize_t, -1, EIO, (int a, void *b, size_t c, int64_t d), a, b, c, d)
WRAP(preadv64v2, ssize_t, -1, EAGAIN, (int a, void *b, int c, int64_t d, int e), a, b, c, d, e)
WRAP(write, ssize_t, -1, ENOSPC, (int a, void *b, size_t c), a, b, c)
WRAP(writev, ssize_t, -1, ENOSPC, (int a, void *b, int c), a, b, c)
WRAP(sendfile64, ssize_t, -1, EIO, (int a, int b, void *c, size_t d), a, b, c, d)
WRAP(fsync, int, -1, EIO, (int a), a)
WRAP(rename, int, -1, EIO, (const char *a, const char *b), a, b)
WRAP(renameat, int, -1, EIO, (int a, const char *b, int c, const char *d), a, b, c, d)
WRAP(flock, int, -1, ENOLCK, (int a, int b), a, b)

WRAP(event_add, int, -1, ENOMEM, (struct event *a, void *b), a, b)
WRAP(event_base_new_with_config, void *, NULL, ENOMEM, (void *a), a)
WRAP(SSL_new, void *, NULL, ENOMEM, (void *a), a)
WRAP(SSL_CTX_new, void *, NULL, ENOMEM, (void *a), a)
WRAP(SSL_write, int, -1, ENOMEM, (void *a, void *b, int c), a, b, c)
WRAP(BIO_new, void *, NULL, ENOMEM, (void *a), a)
WRAP(deflateInit2_, int, Z_MEM_ERROR, ENOMEM,
     (void *a, int b, int c, int d, int e, int f, void *g, int h), a, b, c, d, e, f, g, h)
WRAP(nghttp2_session_server_new2, int, NGHTTP2_ERR_NOMEM, ENOMEM,
     (void *a, void *b, void *c, void *d), a, b, c, d)
WRAP(nghttp2_session_client_new2, int, NGHTTP2_ERR_NOMEM, ENOMEM,
     (void *a, void *b, void *c, void *d), a, b, c, d)
WRAP(nghttp2_submit_request, int, NGHTTP2_ERR_NOMEM, ENOMEM,
     (void *a, void *b, void *c, size_t d, void *e, void *f), a, b, c, d, e, f)
WRAP(nghttp2_submit_response, int, NGHTTP2_ERR_NOMEM, ENOMEM,
     (void *a, int b, void *c, size_t d, void *e), a, b, c, d, e)
WRAP(nghttp2_session_mem_send, ssize_t, NGHTTP2_ERR_NOMEM, ENOMEM, (void *a, void *b), a, b)
/* clang-format on */
