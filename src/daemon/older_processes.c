#include "daemon/older_processes.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/runtime/state.h"

#define MAX_COMMAND_LINE 65536

struct process_search {
    struct older_processes *older;
    bool has_list;
    bool has_failed;
};

static void add(struct process_search *search, pid_t pid)
{
    struct older_processes *older = search->older;
    struct older_process *items = reallocarray(older->items, older->count + 1, sizeof *items);
    if (!items) {
        search->has_failed = true;
        return;
    }
    older->items = items;
    items[older->count++] = (struct older_process){pid, (int)syscall(SYS_pidfd_open, pid, 0)};
}

static void read_process_line(const struct words *words, void *context)
{
    struct process_search *search = context;
    pid_t pid = (pid_t)strtol(words->items[0], NULL, 10);
    search->has_list = true;
    if (pid > 0)
        add(search, pid);
}

/* If a process's working directory cannot be read, it is assumed to be the same as this one's. */
static bool has_other_cwd(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cwd", pid);
    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat(".", &ours) == 0 &&
           (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

/* Whether the process's command line is "PROGRAM run" with this path, in any spelling of -c. */
static bool runs_file(pid_t pid, const char *config_path)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    struct text line = {0};
    struct slice rest = file_read(path, MAX_COMMAND_LINE, &line) ? text_slice(&line) : slice_of("");
    slice_split(&rest, '\0');
    bool is_run = slice_is(slice_split(&rest, '\0'), "run");
    bool names_file = false;
    while (is_run && rest.length > 0) {
        struct slice word = slice_split(&rest, '\0');
        if (slice_starts_with(word, "--"))
            slice_split(&word, '=');
        else if (slice_starts_with(word, "-c"))
            word = slice_from(word, strlen("-c"));
        names_file |= slice_is(word, config_path);
    }
    text_free(&line);
    return names_file && (config_path[0] == '/' || !has_other_cwd(pid));
}

/* Finds older processes by their process group and configuration path, both of which an upgrade
 * keeps. */
static void search_proc(struct process_search *search, const char *config_path)
{
    add(search, getppid());
    DIR *processes = opendir("/proc");
    if (!processes) {
        search->has_failed |= errno != ENOENT;
        return;
    }
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != getpid() && pid != getppid() && getpgid(pid) == getpgrp() &&
            runs_file(pid, config_path))
            add(search, pid);
    }
    closedir(processes);
}

bool older_processes_find(struct older_processes *older, struct slice state,
                          const char *config_path)
{
    struct process_search search = {.older = older};
    state_each(state, "process PID", read_process_line, &search);
    if (!search.has_list) /* an earlier version wrote the state */
        search_proc(&search, config_path);
    return !search.has_failed;
}

/* Only a pidfd detects a zombie or a reused pid. Without one, this errs toward "running". */
static bool has_exited(const struct older_process *process)
{
    if (process->pidfd < 0)
        return kill(process->pid, 0) != 0 && errno == ESRCH;
    return poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0;
}

size_t older_processes_count(struct older_processes *older)
{
    size_t left = 0;
    ARRAY_EACH (process, *older) {
        if (!has_exited(process))
            older->items[left++] = *process;
        else if (process->pidfd >= 0)
            close(process->pidfd);
    }
    older->count = left;
    return left;
}

void older_processes_write(struct older_processes *older, struct text *state)
{
    older_processes_count(older);
    ARRAY_EACH (process, *older)
        text_printf(state, "process %d\n", process->pid);
    text_printf(state, "process %d\n", getpid());
}

void older_processes_free(struct older_processes *older)
{
    ARRAY_EACH (process, *older) {
        if (process->pidfd >= 0)
            close(process->pidfd);
    }
    free(older->items);
    *older = (struct older_processes){0};
}
