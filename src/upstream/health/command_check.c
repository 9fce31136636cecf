/* The command check: runs a program, which passes by exiting with status 0.
 *
 * A run can outlast its probe, since a process takes time to die. So the prober lists the runs by
 * the names of their pool and backend, and a backend's next run waits until the last is gone. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "io/subprocess.h"
#include "upstream/health/prober.h"

#define MAX_OWN_VARIABLES 6

/* How long a killed program may take to die before that is the reason for a failure. */
#define KILL_GRACE SECOND

struct command_run {
    struct list link;
    struct probe *probe; /* NULL once the program has been killed */
    struct subprocess *process;
    nanos killed_at;
    char key[];
};

static void judge(const struct subprocess_result *result, struct check_outcome *outcome)
{
    if (result->error != 0) {
        check_finish(outcome, false, "cannot run the command: %s", strerror(result->error));
        return;
    }
    int status = result->status;
    struct slice line = result->first_line;
    const char *colon = line.length > 0 ? ": " : "";
    char before[64];
    if (WIFSIGNALED(status))
        snprintf(before, sizeof before, "the command died of signal %d%s", WTERMSIG(status), colon);
    else
        snprintf(before, sizeof before, "exit status %d%s", WEXITSTATUS(status), colon);
    check_finish_quoting(outcome, status == 0, before, line, "");
}

static void on_exit_of(void *context, const struct subprocess_result *result)
{
    struct command_run *run = context;
    struct probe *probe = run->probe;
    list_remove(&run->link);
    free(run);
    if (!probe)
        return;
    struct check_outcome outcome = {.load = NAN};
    judge(result, &outcome);
    probe->run = NULL;
    if (result->error == EAGAIN) /* too many processes, which is no fault of the backend */
        probe_retry(probe);
    else
        probe_finish(probe, &outcome, result->error);
}

static void add_variable(string_list *list, struct arena *arena, const char *name,
                         const char *value)
{
    list->items[list->count++] =
        ARENA_JOIN(arena, slice_of(name), SLICE("="), slice_of(value)).data;
}

/* The daemon's own environment holds the secrets of its configuration, so only PATH is passed on.
 */
static const char **make_environment(const struct probe *probe, struct arena *arena)
{
    string_list list;
    if (!ARENA_ARRAY(arena, list, probe->health->env.count + MAX_OWN_VARIABLES + 1))
        return NULL;
    bool has_path = false;
    ARRAY_EACH (variable, probe->health->env) {
        list.items[list.count++] = *variable;
        has_path |= slice_starts_with(slice_of(*variable), "PATH=");
    }
    if (!has_path)
        add_variable(&list, arena, "PATH", subprocess_search_path());

    struct address address = probe_address(probe);
    struct ip ip = ip_of(&address);
    struct ip_text ip_text = ip_format(&ip);
    char port[sizeof "65535"] = "";
    if (!address_is_unix(&address))
        snprintf(port, sizeof port, "%hu", (unsigned short)address_port(&address));
    const char *where = address_is_unix(&address) ? address.local.sun_path : ip_text.string;
    const char *host = probe->backend->address.host;
    add_variable(&list, arena, "EVENKEEL_POOL", probe->pool_name);
    add_variable(&list, arena, "EVENKEEL_BACKEND_NAME", probe->backend->section.name);
    add_variable(&list, arena, "EVENKEEL_BACKEND_HOST", host ? host : where);
    add_variable(&list, arena, "EVENKEEL_BACKEND_ADDRESS", where);
    add_variable(&list, arena, "EVENKEEL_BACKEND_PORT", port);
    return list.items;
}

/* Returns false if memory or threads have run out. */
static bool launch(struct probe *probe, struct slice key, struct arena *arena)
{
    const string_list *command = &probe->health->command;
    const char **arguments = arena_allocate(arena, command->count + 1, sizeof *arguments);
    const char **environment = make_environment(probe, arena);
    struct command_run *run = arena->failed ? NULL : calloc(1, sizeof *run + key.length + 1);
    if (!run)
        return false;
    memcpy(arguments, command->items, command->count * sizeof *arguments);
    memcpy(run->key, key.data, key.length);
    run->process = subprocess_start(&probe->prober->loop, arguments, environment, on_exit_of, run);
    if (!run->process) {
        free(run);
        return false;
    }
    run->probe = probe;
    probe->run = run;
    list_append(&probe->prober->command_runs, &run->link);
    return true;
}

static const struct command_run *find_run(struct prober *prober, struct slice key)
{
    LIST_EACH (node, &prober->command_runs) {
        const struct command_run *run = CONTAINER_OF(node, struct command_run, link);
        if (slice_is(key, run->key))
            return run;
    }
    return NULL;
}

static void start(struct probe *probe)
{
    struct arena arena = {0};
    struct slice key = ARENA_JOIN(&arena, slice_of(probe->pool_name), SLICE("\n"),
                                  slice_of(probe->backend->section.name));
    const struct command_run *last = find_run(probe->prober, key);
    /* A removed probe goes on until its first result, but nobody wants that of a replaced check. */
    if (last && last->probe && last->probe->is_removed && last->probe->endpoint == probe->endpoint)
        probe_stop(last->probe);
    if (last && !last->probe && loop_now(&probe->prober->loop) - last->killed_at > KILL_GRACE)
        probe_fail(probe, "the last command was killed, but has not ended");
    else if (last || !launch(probe, key, &arena))
        probe_retry(probe);
    arena_free(&arena);
}

static void stop(struct probe *probe)
{
    struct command_run *run = probe->run;
    if (!run)
        return;
    subprocess_kill(run->process);
    run->killed_at = loop_now(&probe->prober->loop);
    run->probe = NULL;
    probe->run = NULL;
}

static void time_out(struct probe *probe)
{
    stop(probe);
    probe_fail(probe, "the command timed out, and was killed");
}

void command_runs_finish(struct list *runs)
{
    nanos deadline = clock_now() + KILL_GRACE;
    LIST_EACH (node, runs) {
        struct command_run *run = CONTAINER_OF(node, struct command_run, link);
        subprocess_abandon(run->process, deadline);
        free(run);
    }
    list_init(runs);
}

static const struct probe_method command_method = {start, time_out, stop};

const struct check_kind command_check = {.method = &command_method};
