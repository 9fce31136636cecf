#include "daemon/certificates.h"

#include "daemon/daemon.h"
#include "io/tls/acme_certificates.h"

#define FIRST_LOOK_DELAY (SECOND / 2)

static void publish(struct certificate_watch *watch, struct certificate_list list)
{
    arena_free(&watch->listed.arena);
    watch->listed = list;
}

static void look(struct task *task)
{
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, certificates.task);
    struct certificate_watch *watch = &daemon->certificates;
    struct watch_result result = {.delay = SECOND};
    task_unlock(&daemon->tasks);
    if (!watch->files)
        watch->files = tls_watch_create(watch->config);
    if (watch->files)
        result = tls_watch_look(watch->files);
    bool is_outdated = result.has_news || watch->listed.arena.failed;
    struct certificate_list list = {0};
    if (is_outdated)
        list = certificate_list_of(watch->config, watch->files);
    task_lock(&daemon->tasks);
    if (is_outdated)
        publish(watch, list);
    loop_refresh_time(&daemon->loop);
    if (watch->listed.arena.failed || tls_watch_has_files(watch->files))
        timer_start(&watch->timer, result.delay);
}

static void on_timer(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, certificates.timer);
    task_submit(&daemon->tasks, &daemon->certificates.task);
}

void certificates_init(struct daemon *daemon)
{
    timer_init(&daemon->certificates.timer, &daemon->loop, on_timer);
    task_init(&daemon->certificates.task, look, NULL);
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
    const struct config *config = daemon->runtime.current->config;
    if (watch->config == config)
        return;
    watch->config = config;
    tls_watch_free(watch->files);
    watch->files = tls_watch_create(config);
    publish(watch, certificate_list_of(config, watch->files));
    forget_other_acme_certificates(config);
    if (watch->listed.arena.failed || tls_watch_has_files(watch->files))
        timer_start(&watch->timer, FIRST_LOOK_DELAY);
}

void certificates_finish(struct daemon *daemon)
{
    struct certificate_watch *watch = &daemon->certificates;
    if (watch->config)
        timer_stop(&watch->timer);
    tls_watch_free(watch->files);
    arena_free(&watch->listed.arena);
}
