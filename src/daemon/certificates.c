#include "daemon/certificates.h"

#include <stdlib.h>

#include "daemon/daemon.h"
#include "io/disk_pool.h"
#include "io/tls/acme_certificates.h"

#define FIRST_LOOK_DELAY (SECOND / 2)
#define SECONDS_TO_WAIT_AT_EXIT 1

/* One look at the files. Until `has_run` is posted, the disk thread has the fields after it. */
struct look {
    struct job job;
    struct task disposal; /* only a task may release a configuration */
    struct list link;
    struct daemon *daemon;
    struct config *config;
    bool is_overtaken; /* by a reload, which has left it the reference to `config` */
    sem_t has_run;
    struct tls_watch *files;
    nanos delay;
    bool has_list;
    struct certificate_list list;
};

static void publish(struct certificate_watch *watch, struct certificate_list list)
{
    arena_free(&watch->listed.arena);
    watch->listed = list;
}

static void plan_look(struct certificate_watch *watch, nanos delay)
{
    if (watch->listed.arena.failed || tls_watch_has_files(watch->files))
        timer_start(&watch->timer, delay);
}

static void run_look(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct watch_result result = {.delay = SECOND};
    if (!look->files)
        look->files = tls_watch_create(look->config);
    if (look->files)
        result = tls_watch_look(look->files);
    look->delay = result.delay;
    look->has_list |= result.has_news;
    if (look->has_list)
        look->list = certificate_list_of(look->config, look->files);
    sem_post(&look->has_run);
}

static void free_look(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    sem_destroy(&look->has_run);
    free(look);
}

static void end_look(struct look *look)
{
    list_remove(&look->link);
    job_release(&look->job);
}

static void discard_results(struct look *look)
{
    tls_watch_free(look->files);
    arena_free(&look->list.arena);
    if (look->is_overtaken)
        config_release(look->config);
}

static void run_disposal(struct task *task)
{
    struct look *look = CONTAINER_OF(task, struct look, disposal);
    task_unlock(&look->daemon->tasks);
    discard_results(look);
    task_lock(&look->daemon->tasks);
}

static void on_disposed(struct task *task)
{
    end_look(CONTAINER_OF(task, struct look, disposal));
}

static void on_looked(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct certificate_watch *watch = &look->daemon->certificates;
    if (look->is_overtaken) { /* if the tasks are stopping, certificates_finish ends it */
        task_submit(&look->daemon->tasks, &look->disposal);
        return;
    }
    watch->files = look->files;
    if (look->has_list)
        publish(watch, look->list);
    plan_look(watch, look->delay);
    end_look(look);
}

static void on_timer(struct timer *timer)
{
    static const struct job_kind kind = {run_look, on_looked, free_look};
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, certificates.timer);
    struct certificate_watch *watch = &daemon->certificates;
    struct look *look = malloc(sizeof *look);
    if (look) {
        *look = (struct look){.daemon = daemon,
                              .config = watch->config,
                              .files = watch->files,
                              .has_list = watch->listed.arena.failed};
        job_init(&look->job, &kind, &daemon->loop);
        task_init(&look->disposal, run_disposal, on_disposed);
    }
    if (look && sem_init(&look->has_run, 0, 0) == 0 && disk_pool_start(&look->job)) {
        list_append(&watch->looks, &look->link);
        watch->files = NULL;
    } else {
        free(look);
        timer_start(timer, SECOND);
    }
}

void certificates_init(struct daemon *daemon)
{
    timer_init(&daemon->certificates.timer, &daemon->loop, on_timer);
    list_init(&daemon->certificates.looks);
}

/* A look that is under way keeps the configuration until it ends. */
static void stop_watching(struct certificate_watch *watch)
{
    timer_stop(&watch->timer);
    tls_watch_free(watch->files);
    LIST_EACH (node, &watch->looks) {
        struct look *look = CONTAINER_OF(node, struct look, link);
        if (!look->is_overtaken) {
            look->is_overtaken = true;
            return;
        }
    }
    config_release(watch->config);
}

static void forget_other_acme_certificates(const struct config *config)
{
    struct arena scratch = {0};
    ARRAY_OF(const char *) ids;
    if (ARENA_ARRAY(&scratch, ids, config->listeners.count)) {
        ARRAY_EACH (listener, config->listeners) {
            if (listener->tls.acme_id)
                ids.items[ids.count++] = listener->tls.acme_id;
        }
        acme_certificates_keep_only(ids.items, ids.count);
    }
    arena_free(&scratch);
}

void certificates_commit(struct daemon *daemon)
{
    struct certificate_watch *watch = &daemon->certificates;
    struct config *config = daemon->runtime.current->config;
    if (watch->config == config)
        return;
    stop_watching(watch);
    config->refs++;
    watch->config = config;
    watch->files = tls_watch_create(config);
    publish(watch, certificate_list_of(config, watch->files));
    forget_other_acme_certificates(config);
    plan_look(watch, FIRST_LOOK_DELAY);
}

/* A look that hangs is left with all that it uses. */
void certificates_finish(struct daemon *daemon)
{
    struct certificate_watch *watch = &daemon->certificates;
    if (!watch->config)
        return;
    stop_watching(watch);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += SECONDS_TO_WAIT_AT_EXIT;
    LIST_EACH (node, &watch->looks) {
        struct look *look = CONTAINER_OF(node, struct look, link);
        if (sem_timedwait(&look->has_run, &deadline) == 0)
            discard_results(look);
        end_look(look);
    }
    arena_free(&watch->listed.arena);
}
