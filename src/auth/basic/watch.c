#include "auth/basic/watch.h"

#include <errno.h>
#include <stdlib.h>

#include "auth/basic/revision.h"
#include "base/events.h"
#include "base/file_stamp.h"
#include "io/disk_pool.h"
#include "io/socket.h"
#include "io/timer.h"

#define LOOK_INTERVAL (250 * MILLISECOND)
/* A file that has not changed for this long is taken to be complete. It is read at every look until
 * then, since a file system with a coarse clock gives two quick changes the same stamp. */
#define STEADY_AFTER (2 * SECOND)
/* A file that never stands still must not put off a removal for ever. */
#define MAX_DOUBT (10 * SECOND)

/* What one look at the file passes to the next. */
struct history {
    struct users_file taken; /* the last reading that was accepted */
    bool is_unreadable;
    uint64_t seen; /* the stamp at the last look */
    nanos seen_since;
    nanos doubt_ends_at; /* FOREVER unless the latest readings were all shorter */
    bool is_settled;     /* nothing is left to do until the stamp changes */
};

struct look {
    struct job job;
    struct users_watch *watch;
    struct history history;
    const char *name; /* of the entry; it follows the path */
    char path[];
};

struct users_watch {
    atomic_uint references;
    const struct auth_config *config; /* NULL while stopped */
    struct history history;
    struct timer timer;
    struct look *look; /* the one that is running, or NULL */

    pthread_mutex_t lock; /* held to replace `current`, and to retain it */
    _Atomic(struct users *) current;
    unsigned workers;
    struct users *of_worker[];
};

#define REPORT(look, level, ...) log_event(level, ABOUT(EVENT_AUTH, (look)->name), __VA_ARGS__)

static void report_faults(const struct look *look, enum log_level level,
                          const struct user_faults *faults)
{
    ARRAY_EACH (fault, *faults) {
        if (fault->line > 0)
            REPORT(look, level, "%s, line %u: %s", look->path, fault->line, fault->message);
        else
            REPORT(look, level, "cannot read %s: %s", look->path, fault->message);
    }
}

/* A daemon that has dropped root may be unable to read a file that has not changed. If it cannot
 * even see that, a user may have been removed. */
static void note_failure(struct look *look, int error)
{
    struct history *history = &look->history;
    if (history->is_unreadable)
        return;
    if (history->seen == history->taken.stamp) {
        if (error == EACCES)
            REPORT(look, LOG_WARNING,
                   "cannot read %s again, so sign-ins will get 503 once it changes; let the "
                   "daemon's user read it",
                   look->path);
        return;
    }
    history->is_unreadable = true;
    REPORT(look, LOG_ERROR, "cannot read %s: %s; sign-ins get 503 until it can be read", look->path,
           users_file_error(error));
}

static bool is_foreign(const struct users *users)
{
    return users->count == 0 && users->errors.count > 0;
}

/* Takes over the reading's reference. A line with an error does not hold the others back, or a
 * removed user could go on signing in. */
static void take(struct look *look, const struct users_file *reading)
{
    struct history *history = &look->history;
    struct users *users = reading->users;
    users_inherit(users, history->taken.users);
    users_release(history->taken.users);
    history->taken = *reading;
    history->is_unreadable = false;
    history->doubt_ends_at = FOREVER;
    report_faults(look, LOG_ERROR, &users->errors);
    report_faults(look, LOG_WARNING, &users->warnings);
    if (is_foreign(users)) {
        REPORT(look, LOG_ERROR, "%s has no valid line; sign-ins get 503 until it is mended",
               look->path);
        return;
    }
    REPORT(look, LOG_INFO, "read %s again; it has %zu user%s%s", look->path, users->count,
           users->count == 1 ? "" : "s",
           users->errors.count > 0 ? ", and lines with errors let nobody in" : "");
}

static void judge(struct look *look, const struct users_file *reading)
{
    struct history *history = &look->history;
    enum revision revision = revision_of(reading->users, history->taken.users);
    bool is_believed = history->is_settled || reading->read_at >= history->doubt_ends_at;
    if (revision == REVISION_WHOLE || (revision == REVISION_SHORTER && is_believed)) {
        take(look, reading);
        return;
    }
    history->doubt_ends_at = revision == REVISION_SHORTER
                                 ? MIN(history->doubt_ends_at, reading->read_at + MAX_DOUBT)
                                 : FOREVER;
    if (revision == REVISION_SAME) {
        if (history->is_unreadable)
            REPORT(look, LOG_INFO, "%s can be read again", look->path);
        history->is_unreadable = false;
        history->taken.stamp = reading->stamp;
    } else if (revision == REVISION_TRUNCATED && history->is_settled) {
        report_faults(look, LOG_ERROR, &reading->users->errors);
        REPORT(look, LOG_ERROR, "%s is cut short, so its earlier users stay in use", look->path);
        history->is_unreadable = false;
    }
    users_release(reading->users);
}

static void run_look(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct history *history = &look->history;
    if (history->is_settled && !history->is_unreadable && file_stamp(look->path) == history->seen)
        return;

    struct users_file reading;
    int error = users_file_read(look->path, &reading);
    if (reading.stamp != history->seen) {
        history->seen = reading.stamp;
        history->seen_since = reading.read_at;
    }
    bool is_passing = error == EAGAIN || is_local_shortage(error);
    history->is_settled = !is_passing && reading.read_at - history->seen_since >= STEADY_AFTER;
    if (!error)
        judge(look, &reading);
    else if (history->is_settled)
        note_failure(look, error);
}

/* Takes a reference of its own to the history's users. */
static void publish(struct users_watch *watch, const struct history *history)
{
    struct users *earlier = watch->history.taken.users;
    watch->history = *history;
    struct users *users = users_retain(history->taken.users);
    pthread_mutex_lock(&watch->lock);
    watch->current = history->is_unreadable || is_foreign(users) ? NULL : users;
    pthread_mutex_unlock(&watch->lock);
    users_release(earlier);
}

static void on_look_done(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct users_watch *watch = look->watch;
    publish(watch, &look->history);
    watch->look = NULL;
    job_release(job);
    timer_start(&watch->timer, LOOK_INTERVAL);
}

static void free_look(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    users_release(look->history.taken.users);
    free(look);
}

static void start_look(struct timer *timer)
{
    static const struct job_kind kind = {run_look, on_look_done, free_look};
    struct users_watch *watch = CONTAINER_OF(timer, struct users_watch, timer);
    const char *path = watch->config->basic.htpasswd.path;
    const char *name = watch->config->section.name;
    size_t path_size = strlen(path) + 1;
    size_t name_size = strlen(name) + 1;
    struct look *look = malloc(sizeof *look + path_size + name_size);
    if (look) {
        look->watch = watch;
        look->history = watch->history;
        users_retain(look->history.taken.users);
        look->name = memcpy(mempcpy(look->path, path, path_size), name, name_size);
        job_init(&look->job, &kind, timer->loop);
        if (disk_pool_start(&look->job)) {
            watch->look = look;
            return;
        }
        free_look(&look->job);
    }
    timer_start(timer, LOOK_INTERVAL);
}

struct users_watch *users_watch_create(unsigned workers)
{
    struct users_watch *watch = calloc(1, sizeof *watch + workers * sizeof(struct users *));
    if (watch) {
        watch->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        watch->references = 1;
        watch->workers = workers;
    }
    return watch;
}

struct users_watch *users_watch_retain(struct users_watch *watch)
{
    atomic_fetch_add(&watch->references, 1);
    return watch;
}

void users_watch_release(struct users_watch *watch)
{
    if (atomic_fetch_sub(&watch->references, 1) > 1)
        return;
    for (unsigned i = 0; i < watch->workers; i++)
        users_release(watch->of_worker[i]);
    users_release(watch->history.taken.users);
    free(watch);
}

bool users_watch_follows(const struct users_watch *watch, const char *path)
{
    return watch->config && strcmp(watch->config->basic.htpasswd.path, path) == 0;
}

void users_watch_start(struct users_watch *watch, const struct auth_config *entry,
                       struct loop *control)
{
    const struct htpasswd_config *config = &entry->basic.htpasswd;
    const struct users_file *taken = &watch->history.taken;
    if (watch->config && taken->read_at >= config->file.read_at) {
        watch->config = entry;
        return;
    }
    users_watch_stop(watch);
    if (!config->file.users)
        return; /* an offline command has not read the file */
    if (taken->users)
        users_inherit(config->file.users, taken->users);
    publish(watch, &(struct history){.taken = config->file,
                                     .seen = config->file.stamp,
                                     .seen_since = config->file.read_at,
                                     .doubt_ends_at = FOREVER});
    watch->config = entry;
    timer_init(&watch->timer, control, start_look);
    timer_start(&watch->timer, LOOK_INTERVAL);
}

void users_watch_stop(struct users_watch *watch)
{
    if (watch->look)
        job_release(&watch->look->job);
    if (watch->config)
        timer_stop(&watch->timer);
    watch->look = NULL;
    watch->config = NULL;
}

struct users *users_watch_current(struct users_watch *watch, unsigned worker)
{
    struct users *held = watch->of_worker[worker];
    if (held == LOAD_RELAXED(watch->current))
        return held;
    pthread_mutex_lock(&watch->lock);
    watch->of_worker[worker] = users_retain(watch->current);
    pthread_mutex_unlock(&watch->lock);
    users_release(held);
    return watch->of_worker[worker];
}
