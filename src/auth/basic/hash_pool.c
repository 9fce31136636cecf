#include "auth/basic/hash_pool.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "auth/basic/fair_queue.h"
#include "base/hash.h"
#include "base/random.h"
#include "limit/client_key.h"

#define MAX_QUEUED 1024
#define MAX_THREADS 4
#define WORKERS_PER_THREAD 2
#define IDLE_SECONDS 10
/* Beside a busy worker a thread then gets a tenth of the core, so a first sign-in still ends. */
#define NICENESS 10

struct hash_job {
    struct job_key {
        struct users *users;
        struct digest digest;
    } key;
    struct credentials credentials;
    struct fair_item item;
    struct list waiters;
    bool is_running;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static struct fair_queue queue;
static struct table jobs; /* those that wait or run, by key */
static uint64_t seed;     /* 0 until the first job */
static unsigned threads, busy_threads;

static struct slice key_slice(const struct job_key *key)
{
    return (struct slice){(const char *)key, sizeof *key};
}

static void free_job(struct hash_job *job)
{
    credentials_erase(&job->credentials);
    users_release(job->key.users);
    free(job);
}

/* This function and the next are called with the lock held. */
static void end_job(struct hash_job *job, enum password_result result)
{
    LIST_EACH (node, &job->waiters) {
        struct hash_waiter *waiter = CONTAINER_OF(node, struct hash_waiter, link);
        waiter->job = NULL;
        waiter->result = result;
        wakeup_send(&waiter->done);
    }
    fair_queue_remove(&queue, &job->item);
    table_remove(&jobs, key_slice(&job->key));
    free_job(job);
}

/* Returns NULL if there has been no work for IDLE_SECONDS. */
static struct hash_job *take_job(void)
{
    struct timespec deadline = {.tv_sec = whole_seconds(clock_now()) + IDLE_SECONDS};
    int error = 0;
    struct fair_item *item;
    while (!(item = fair_queue_take(&queue)) && error != ETIMEDOUT)
        error = pthread_cond_clockwait(&has_work, &lock, CLOCK_MONOTONIC, &deadline);
    return item ? CONTAINER_OF(item, struct hash_job, item) : NULL;
}

static enum password_result verify(const struct hash_job *job)
{
    struct slice name = credentials_name(&job->credentials);
    struct user *user = users_find(job->key.users, name);
    /* The same password may have been verified just after the worker looked. */
    if (user && user_is_verified(user, &job->key.digest))
        return PASSWORD_RIGHT;
    enum password_result result =
        users_verify(job->key.users, name, credentials_password(&job->credentials));
    if (user && result == PASSWORD_RIGHT)
        user_set_verified(user, &job->key.digest);
    return result;
}

static void *serve(void *unused)
{
    (void)pthread_setname_np(pthread_self(), "passwords"); /* only a label for top */
    /* On Linux this affects one thread. If it is refused, the thread works all the same. */
    int niceness UNUSED = nice(NICENESS);
    pthread_mutex_lock(&lock);
    for (struct hash_job *job; (job = take_job());) {
        job->is_running = true;
        busy_threads++;
        pthread_mutex_unlock(&lock);
        enum password_result result = verify(job);
        pthread_mutex_lock(&lock);
        busy_threads--;
        end_job(job, result);
    }
    threads--;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* The rest of the static functions are called with the lock held. */
static bool wake_thread(unsigned workers)
{
    unsigned most = MIN(MAX_THREADS, MAX(1, workers / WORKERS_PER_THREAD));
    pthread_t thread;
    if (threads < most && busy_threads + queue.all.count > threads &&
        pthread_create(&thread, NULL, serve, NULL) == 0) {
        pthread_detach(thread);
        threads++;
    }
    pthread_cond_signal(&has_work);
    return threads > 0;
}

static struct hash_job *add_job(const struct job_key *key, const struct credentials *credentials,
                                const struct ip *client, unsigned workers)
{
    if (seed == 0) {
        seed = random_seed() | 1;
        fair_queue_init(&queue);
    }
    struct hash_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct hash_job){.key = *key, .credentials = *credentials};
    users_retain(key->users);
    list_init(&job->waiters);
    if (table_put(&jobs, key_slice(&job->key), job) &&
        fair_queue_add(&queue, &job->item, hash_pair(seed, client_key_of(client)),
                       hash_seeded(credentials_name(credentials), seed)) &&
        wake_thread(workers))
        return job;
    end_job(job, PASSWORD_UNCHECKED);
    return NULL;
}

void hash_pool_submit(struct hash_waiter *waiter, struct users *users,
                      const struct credentials *credentials, const struct ip *client,
                      unsigned workers)
{
    struct job_key key = {users, credentials->digest};
    pthread_mutex_lock(&lock);
    waiter->result = PASSWORD_UNCHECKED;
    waiter->job = table_get(&jobs, key_slice(&key));
    if (!waiter->job)
        waiter->job = add_job(&key, credentials, client, workers);
    if (waiter->job)
        list_append(&waiter->job->waiters, &waiter->link);
    else
        wakeup_send(&waiter->done);
    if (queue.all.count > MAX_QUEUED)
        end_job(CONTAINER_OF(fair_queue_shed(&queue), struct hash_job, item), PASSWORD_UNCHECKED);
    pthread_mutex_unlock(&lock);
}

void hash_pool_leave(struct hash_waiter *waiter)
{
    pthread_mutex_lock(&lock);
    struct hash_job *job = waiter->job;
    if (job) {
        list_remove(&waiter->link);
        if (list_is_empty(&job->waiters) && !job->is_running)
            end_job(job, PASSWORD_UNCHECKED);
    }
    pthread_mutex_unlock(&lock);
    wakeup_cancel(&waiter->done);
}
