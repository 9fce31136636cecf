#include "daemon/admin/guard.h"

#include <stdlib.h>

#include "daemon/daemon.h"
#include "http/h1/parse.h"

/* The worker's reference. An upstream request may keep it for longer than the check lasts. */
struct held_generation {
    struct generation_ref ref;
    struct generation *generation;
};

struct admin_check {
    struct worker *worker;
    struct loop_message start;
    struct loop_message release; /* the worker frees the check on this message */
    struct wakeup done;
    void (*on_done)(void *owner, const struct admin_verdict *verdict);
    void *owner;
    bool is_released; /* under the lock */

    /* The worker owns the rest from the start on, and changes nothing once it has sent `done`. */
    struct held_generation *held;
    struct arena arena;
    struct peers peers;
    struct request_message message;
    struct auth_check auth;
    struct admin_verdict verdict;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool admin_is_guarded(void *context)
{
    const struct daemon *daemon = context;
    return daemon->runtime.current->config->admin.auth.name != NULL;
}

static struct admin_verdict verdict_of(const struct auth_check *auth, struct arena *arena)
{
    struct admin_verdict verdict = {auth->for_client, auth->body};
    if (auth->refusal == NOT_ENDED || verdict.head.status != 0)
        return verdict;
    const struct end_reason_info *reason = &end_reasons[auth->refusal];
    if (reason->status == 0)
        return admin_unavailable;
    verdict.head.status = reason->status;
    verdict.body = ARENA_JOIN(arena, slice_of(reason->explanation), SLICE("\n"));
    if (auth->challenge.length > 0)
        http_head_append(&verdict.head, "WWW-Authenticate", auth->challenge, arena);
    if (auth->refusal == REJECTED_AUTH_UNAVAILABLE && auth->detail)
        log_error("admin.auth cannot check a request: %s", auth->detail);
    return verdict;
}

static void conclude(void *self)
{
    struct admin_check *check = self;
    auth_check_finish(&check->auth);
    check->verdict = verdict_of(&check->auth, &check->arena);
    if (check->arena.failed)
        check->verdict = admin_unavailable;
    pthread_mutex_lock(&lock);
    if (!check->is_released)
        wakeup_send(&check->done);
    pthread_mutex_unlock(&lock);
}

static void start_on_worker(struct loop_message *message)
{
    struct admin_check *check = CONTAINER_OF(message, struct admin_check, start);
    if (http_head_repeats_kind(&check->message.head, FIELD_AUTHORIZATION))
        auth_check_refuse(&check->auth, REJECTED_BAD_REQUEST, NULL);
    else
        auth_check_start(&check->auth);
    if (check->auth.is_done)
        conclude(check);
}

static void free_on_worker(struct loop_message *message)
{
    struct admin_check *check = CONTAINER_OF(message, struct admin_check, release);
    auth_check_finish(&check->auth);
    refcount_release(&check->held->ref.refs);
    arena_free(&check->arena);
    free(check);
}

static void release_generation(struct refcount *refs)
{
    struct held_generation *held = CONTAINER_OF(refs, struct held_generation, ref.refs);
    record_release(&held->generation->record);
    free(held);
}

static void tell_owner(struct wakeup *done)
{
    struct admin_check *check = CONTAINER_OF(done, struct admin_check, done);
    check->on_done(check->owner, &check->verdict);
}

/* No proxy is trusted here, so whatever the client says of its own origin is dropped. */
static bool read_request(struct admin_check *check, struct slice request)
{
    struct http_parsed parsed;
    if (http_parse_request(&request, &parsed) != HTTP_COMPLETE)
        return false;
    struct request_message *message = &check->message;
    *message = (struct request_message){
        .head = parsed.head,
        .request = {.client = check->peers.client,
                    .client_port = check->peers.client_port,
                    .scheme = SLICE("http"),
                    .priority = PRIORITY_HIGH},
        .body.is_complete = true,
        .grpc_deadline = FOREVER,
    };
    if (!http_head_move_to_arena(&message->head, 0, &check->arena))
        return false;
    http_head_remove_kinds(&message->head, HOP_BY_HOP_KINDS | FORWARDING_KINDS |
                                               KIND(FIELD_EVENKEEL) | KIND(FIELD_CGI_VARIABLE));
    request_read_head(&message->request, &message->head, &check->arena);
    return !check->arena.failed;
}

/* The check has a reference of its own, since a worker that drains has no generation. */
struct admin_check *
admin_check_start(void *context, struct slice request, const struct peers *peers,
                  void (*on_done)(void *owner, const struct admin_verdict *verdict), void *owner)
{
    struct daemon *daemon = context;
    struct admin_check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    *check = (struct admin_check){.worker = &daemon->workers.items[0],
                                  .start.deliver = start_on_worker,
                                  .release.deliver = free_on_worker,
                                  .on_done = on_done,
                                  .owner = owner,
                                  .peers = *peers};
    if (!read_request(check, request) || !(check->held = malloc(sizeof *check->held))) {
        arena_free(&check->arena);
        free(check);
        return NULL;
    }

    struct generation *generation = daemon->runtime.current;
    record_hold(&generation->record);
    *check->held =
        (struct held_generation){generation_ref_of(generation, release_generation), generation};
    check->auth = (struct auth_check){
        .authenticator = &generation->authenticators.items[generation->config->admin.auth.index],
        .message = &check->message,
        .worker = &check->worker->context.upstream,
        .generation = &check->held->ref,
        .client = upstream_client_absent(&check->peers),
        .on_done = conclude,
        .owner = check,
    };
    wakeup_init(&check->done, &daemon->loop, tell_owner);
    loop_post(&check->worker->loop, &check->start);
    return check;
}

void admin_check_release(struct admin_check *check)
{
    pthread_mutex_lock(&lock);
    check->is_released = true;
    pthread_mutex_unlock(&lock);
    wakeup_cancel(&check->done);
    loop_post(&check->worker->loop, &check->release);
}
