#include "io/subprocess.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "io/wakeup.h"

#define DEFAULT_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define MAX_LINE_LENGTH 256

struct subprocess {
    struct arena arena; /* holds the two lists */
    char **arguments;
    char **environment;
    subprocess_callback *on_exit;
    void *context;
    pthread_t thread;
    struct wakeup done;

    /* These belong to the thread until it has ended. */
    struct subprocess_result result;
    char line[MAX_LINE_LENGTH];
    size_t line_length;
    bool has_line;

    /* These are under `lock`. */
    pid_t pid; /* 0 before the start, and again before the pid can be reused */
    bool is_killed;
    bool is_finished;
    bool is_abandoned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

const char *subprocess_search_path(void)
{
    const char *path = getenv("PATH");
    return path && path[0] != '\0' ? path : DEFAULT_SEARCH_PATH;
}

static bool is_program(struct slice folder, const char *name, char path[PATH_MAX])
{
    struct stat file;
    const char *slash = folder.length > 0 ? "/" : "";
    errno = ENAMETOOLONG;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", SLICE_ARGS(folder), slash, name) >= PATH_MAX ||
        stat(path, &file) != 0)
        return false;
    errno = EACCES;
    return S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool subprocess_find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return is_program(slice_of(""), name, path);
    for (struct slice rest = slice_of(subprocess_search_path()); rest.length > 0;) {
        struct slice folder = slice_split(&rest, ':');
        if (folder.length > 0 && is_program(folder, name, path))
            return true;
    }
    errno = ENOENT;
    return false;
}

static bool set_descriptors(posix_spawn_file_actions_t *actions, int output)
{
    return posix_spawn_file_actions_adddup2(actions, output, STDOUT_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(actions, output, STDERR_FILENO) == 0 &&
           posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
           posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1) == 0;
}

static bool set_signals_and_group(posix_spawnattr_t *attributes)
{
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    return posix_spawnattr_setsigmask(attributes, &none) == 0 &&
           posix_spawnattr_setsigdefault(attributes, &all) == 0 &&
           posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                    POSIX_SPAWN_SETSID) == 0;
}

/* Returns 0, or the error. */
static int spawn(const struct subprocess *process, int output, pid_t *pid)
{
    char path[PATH_MAX];
    if (!subprocess_find_program(process->arguments[0], path))
        return errno;
    /* This changes only the calling thread. It fails only on a kernel that has no such set. */
    (void)prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0L, 0L, 0L);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int error = set_descriptors(&actions, output) && set_signals_and_group(&attributes)
                    ? posix_spawn(pid, path, &actions, &attributes, process->arguments,
                                  process->environment)
                    : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Reads once, and keeps only the first line. Returns false at the end of the output. */
static bool read_output(struct subprocess *process, int fd)
{
    char buffer[16384];
    ssize_t length = read(fd, buffer, sizeof buffer);
    for (ssize_t i = 0; i < length && !process->has_line; i++) {
        if (process->line_length == 0 && isspace((unsigned char)buffer[i]))
            continue;
        process->line[process->line_length++] = buffer[i];
        process->has_line = buffer[i] == '\n' || process->line_length == MAX_LINE_LENGTH;
    }
    return length > 0;
}

/* Reads the output until the program exits. The pipe may stay open longer, in a child of the
 * program. Returns 0, or the error. */
static int watch(struct subprocess *process, pid_t pid, int output)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return errno;
    int error = 0;
    struct pollfd polls[] = {{output, POLLIN, 0}, {pidfd, POLLIN, 0}};
    while (error == 0 && polls[1].revents == 0) {
        if (poll(polls, LENGTH_OF(polls), -1) < 0)
            error = errno == EINTR ? 0 : errno;
        else if (polls[0].revents != 0 && !read_output(process, output))
            polls[0].fd = -1;
    }
    /* The program may have written and exited between poll's looks at the two descriptors. */
    if (poll(polls, 1, 0) > 0)
        read_output(process, output);
    close(pidfd);
    return error;
}

/* The program leads a session, and so cannot leave its group. The caller holds `lock`. */
static void kill_group(const struct subprocess *process)
{
    if (process->pid != 0)
        (void)kill(-process->pid, SIGKILL); /* fails only for a group that has changed its user */
}

static int supervise(struct subprocess *process, pid_t pid, int output)
{
    pthread_mutex_lock(&lock);
    process->pid = pid;
    if (process->is_killed)
        kill_group(process);
    pthread_mutex_unlock(&lock);

    int error = watch(process, pid, output);

    pthread_mutex_lock(&lock);
    kill_group(process);
    process->pid = 0;
    pthread_mutex_unlock(&lock);
    return waitpid(pid, &process->result.status, 0) == pid ? error : errno;
}

static int run_program(struct subprocess *process)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    pid_t pid = 0;
    int error = spawn(process, ends[1], &pid);
    close(ends[1]);
    if (error == 0)
        error = supervise(process, pid, ends[0]);
    close(ends[0]);
    return error;
}

static void free_process(struct subprocess *process)
{
    arena_free(&process->arena);
    free(process);
}

static void *run_thread(void *argument)
{
    struct subprocess *process = argument;
    (void)pthread_setname_np(pthread_self(), "command"); /* only a label for top */
    process->result.error = run_program(process);
    process->result.first_line = slice_trim((struct slice){process->line, process->line_length});

    pthread_mutex_lock(&lock);
    process->is_finished = true;
    bool is_abandoned = process->is_abandoned;
    if (!is_abandoned)
        wakeup_send(&process->done);
    pthread_mutex_unlock(&lock);
    if (is_abandoned)
        free_process(process);
    return NULL;
}

static void tell_owner(struct wakeup *done)
{
    struct subprocess *process = CONTAINER_OF(done, struct subprocess, done);
    pthread_join(process->thread, NULL); /* the thread has nothing left to do */
    process->on_exit(process->context, &process->result);
    free_process(process);
}

static char **copy_list(const char *const *list, struct arena *arena)
{
    size_t count = 0;
    while (list[count])
        count++;
    char **copy = arena_allocate(arena, count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = arena_copy(arena, slice_of(list[i]));
    return copy;
}

struct subprocess *subprocess_start(struct loop *owner, const char *const *arguments,
                                    const char *const *environment, subprocess_callback *on_exit,
                                    void *context)
{
    struct subprocess *process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->arguments = copy_list(arguments, &process->arena);
    process->environment = copy_list(environment, &process->arena);
    process->on_exit = on_exit;
    process->context = context;
    wakeup_init(&process->done, owner, tell_owner);
    if (!process->arena.failed && pthread_create(&process->thread, NULL, run_thread, process) == 0)
        return process;
    free_process(process);
    return NULL;
}

void subprocess_kill(struct subprocess *process)
{
    pthread_mutex_lock(&lock);
    process->is_killed = true;
    kill_group(process);
    pthread_mutex_unlock(&lock);
}

static bool is_finished(const struct subprocess *process)
{
    pthread_mutex_lock(&lock);
    bool result = process->is_finished;
    pthread_mutex_unlock(&lock);
    return result;
}

void subprocess_abandon(struct subprocess *process, nanos deadline)
{
    subprocess_kill(process);
    while (!is_finished(process) && clock_now() < deadline)
        poll(NULL, 0, 1);

    pthread_t thread = process->thread;
    pthread_mutex_lock(&lock);
    bool is_stuck = process->is_abandoned = !process->is_finished;
    pthread_mutex_unlock(&lock);
    if (is_stuck) {
        pthread_detach(thread); /* it frees the subprocess, if it ever ends */
        return;
    }
    pthread_join(thread, NULL);
    wakeup_cancel(&process->done);
    free_process(process);
}
