/* Forward authentication asks a service about each request, by an upstream request to its pool. */
#include "auth/forward/messages.h"
#include "http/parsed.h"
#include "upstream/request.h"

/* A longer body is dropped, and its connection is not used again. */
#define MAX_BODY 65536

struct pending_check {
    struct auth_check *check;
    struct http_head *answer; /* NULL until the final head has come */
    struct text body;
    size_t bytes_read;
    struct private_conns *private_conns;
    struct timer deadline;
    struct request_message message;
    struct upstream_request upstream;
};

static bool build(struct authenticator *authenticator, const struct auth_builder *builder)
{
    const struct forward_auth_config *config = &authenticator->config->forward;
    struct upstream_target *target =
        target_for_pool(&builder->pools[config->pool.index], builder->generation, builder->arena);
    if (target)
        target->timeouts.body = config->timeout;
    authenticator->built = target;
    return target != NULL;
}

static void read_answer(struct pending_check *pending, struct arena *arena)
{
    struct piece piece;
    while (pending->bytes_read <= MAX_BODY + HTTP_MAX_HEAD &&
           upstream_request_read(&pending->upstream, &piece)) {
        if (piece_has_final_head(&piece))
            pending->answer = http_head_copy(piece.head, arena);
        if (pending->upstream.status >= 300)
            text_add(&pending->body, piece.data);
        pending->bytes_read += piece.wire_size + 1;
    }
}

static void conclude(struct pending_check *pending, struct arena *arena)
{
    struct auth_check *check = pending->check;
    enum end_reason reason = pending->upstream.end_reason;
    if (pending->answer && (reason == COMPLETED_PROXIED || reason == NOT_ENDED)) {
        bool is_whole = reason == COMPLETED_PROXIED && !pending->body.failed;
        forward_auth_judge(check, pending->answer,
                           is_whole && pending->body.length > 0
                               ? ARENA_JOIN(arena, text_slice(&pending->body))
                               : slice_of(""));
    } else {
        struct slice cause =
            slice_of(end_reason_name(reason == NOT_ENDED ? ABORTED_BAD_RESPONSE : reason));
        auth_check_refuse(check, REJECTED_AUTH_UNAVAILABLE,
                          ARENA_JOIN(arena, SLICE("asking the service failed: "), cause).data);
    }
    if (arena->failed) {
        check->for_client = (struct http_head){0};
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
    }
}

static void advance(struct pending_check *pending)
{
    struct upstream_request *upstream = &pending->upstream;
    struct arena *arena = pending->message.request.arena;
    upstream_request_advance(upstream);
    read_answer(pending, arena);
    if (upstream->end_reason == NOT_ENDED && pending->bytes_read <= MAX_BODY + HTTP_MAX_HEAD) {
        upstream_request_wait(upstream, true);
        return;
    }
    timer_stop(&pending->deadline);
    upstream_request_finish(upstream);
    conclude(pending, arena);
}

static void on_ready(void *self)
{
    struct pending_check *pending = self;
    advance(pending);
    if (pending->check->is_done)
        pending->check->on_done(pending->check->owner);
}

static void on_deadline(struct timer *timer)
{
    struct pending_check *pending = CONTAINER_OF(timer, struct pending_check, deadline);
    upstream_request_abandon(&pending->upstream);
    upstream_request_end(&pending->upstream, ABORTED_BACKEND_TIMEOUT);
    on_ready(pending);
}

static void start(struct auth_check *check)
{
    const struct authenticator *authenticator = check->authenticator;
    struct arena *arena = check->message->request.arena;
    if (forward_auth_path_is_ambiguous(&check->message->request)) {
        auth_check_refuse(check, REJECTED_AMBIGUOUS_PATH, "the path has a dot segment");
        return;
    }
    struct pending_check *pending = arena_take(arena, sizeof *pending);
    if (pending)
        forward_auth_make_request(check, &pending->message);
    if (!pending || arena->failed) {
        auth_check_refuse(check, REJECTED_RESOURCES, NULL);
        return;
    }

    memset(pending, 0, offsetof(struct pending_check, deadline));
    pending->check = check;
    check->pending = pending;
    timer_init(&pending->deadline, check->worker->loop, on_deadline);
    timer_start(&pending->deadline, authenticator->config->forward.timeout);
    upstream_request_init(&pending->upstream, check->worker, &pending->message,
                          authenticator->built, check->generation);
    upstream_request_set_owner(
        &pending->upstream,
        (struct upstream_owner){on_ready, pending, check->client, &pending->private_conns});
    upstream_request_start(&pending->upstream);
    advance(pending);
}

static void finish(struct auth_check *check)
{
    struct pending_check *pending = check->pending;
    timer_stop(&pending->deadline);
    upstream_request_finish(&pending->upstream);
    private_conns_free(pending->private_conns);
    text_free(&pending->body);
}

const struct auth_kind forward_auth = {.build = build, .start = start, .finish = finish};
