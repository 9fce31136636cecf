#include "upstream/fetch.h"

#include <stdlib.h>

#include "http/url.h"
#include "io/wakeup.h"
#include "upstream/request.h"
#include "upstream/url_pool.h"

/* The worker has the fetch to itself until `is_done`, and the owner has it from then on. */
struct fetch {
    struct upstream_context *worker;
    fetch_callback *on_done;
    void *owner;
    struct loop_message start;
    struct wakeup cancel; /* on the worker's loop */
    struct wakeup done;   /* on the owner's */
    bool is_done;         /* this flag and the next are under the lock */
    bool is_released;

    const char *pool;
    struct url url; /* its authority is empty if the URL is malformed */
    size_t max_body;
    nanos timeout;
    struct arena arena;
    struct request_message message;
    struct upstream_target target;
    struct target_pool target_pool;
    struct peers peers;
    struct private_conns *private_conns;
    struct timer deadline;
    struct upstream_request upstream;

    struct text body;
    struct text error;
    struct fetch_response response;
};

/* One lock serves all fetches, because a fetch may be freed as soon as the lock is released. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void free_fetch(struct fetch *fetch)
{
    text_free(&fetch->message.body.data);
    text_free(&fetch->body);
    text_free(&fetch->error);
    arena_free(&fetch->arena);
    free(fetch);
}

static void hand_back(struct fetch *fetch)
{
    pthread_mutex_lock(&lock);
    fetch->is_done = true;
    bool is_released = fetch->is_released;
    if (!is_released)
        wakeup_send(&fetch->done);
    pthread_mutex_unlock(&lock);
    if (is_released) {
        wakeup_cancel(&fetch->cancel);
        free_fetch(fetch);
    }
}

static void end(struct fetch *fetch)
{
    timer_stop(&fetch->deadline);
    if (fetch->upstream.message)
        upstream_request_finish(&fetch->upstream);
    private_conns_free(fetch->private_conns);
    fetch->response.is_draining = !fetch->worker->generation;
    hand_back(fetch);
}

static PRINTF_LIKE(2) void fail(struct fetch *fetch, const char *format, ...)
{
    struct text error = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&error, format, arguments);
    va_end(arguments);
    text_add_printable(&fetch->error, text_slice(&error));
    text_free(&error);
    fetch->response = (struct fetch_response){
        .error = fetch->error.length > 0 ? fetch->error.data : "out of memory", .body = SLICE("")};
    end(fetch);
}

static const char *describe(enum end_reason reason)
{
    switch (reason) {
    case ABORTED_BACKEND_RESET:
        return "the server closed the connection before the end of its answer";
    case ABORTED_BAD_RESPONSE:
        return "the server's answer is not valid HTTP/1";
    case ABORTED_SHUTDOWN:
        return "the daemon is exiting";
    case REJECTED_RESOURCES:
        return "the daemon is short of memory or file descriptors";
    default:
        return "the server could not be reached";
    }
}

static void fail_as_upstream_did(struct fetch *fetch)
{
    enum end_reason reason = fetch->upstream.end_reason;
    try_list tries = {0};
    upstream_request_copy_tries(&fetch->upstream, &tries, &fetch->arena);
    struct slice cause = tries.count > 0 ? tries.items[tries.count - 1].error : slice_of("");
    fail(fetch, "%s%s%.*s", describe(reason), cause.length > 0 ? ": " : "", SLICE_ARGS(cause));
}

/* Returns false if the fetch has ended. */
static bool take_piece(struct fetch *fetch, const struct piece *piece)
{
    if (piece_has_final_head(piece)) {
        fetch->response.head = *piece->head;
        http_head_move_to_arena(&fetch->response.head, 0, &fetch->arena);
    }
    if (piece->data.length > fetch->max_body - fetch->body.length) {
        fail(fetch, "the server's answer is longer than %zu bytes", fetch->max_body);
        return false;
    }
    text_add(&fetch->body, piece->data);
    if (fetch->body.failed || fetch->arena.failed) {
        fail(fetch, "out of memory");
        return false;
    }
    return true;
}

static void take_turn(struct fetch *fetch)
{
    struct upstream_request *upstream = &fetch->upstream;
    upstream_request_advance(upstream);
    struct piece piece;
    for (size_t moved = 0; upstream_request_read(upstream, &piece);) {
        if (!take_piece(fetch, &piece))
            return;
        moved += piece.wire_size + 1;
        if (moved >= CONN_BYTES_PER_TURN) {
            upstream_request_yield(upstream);
            break;
        }
    }

    if (upstream->end_reason == NOT_ENDED) {
        upstream_request_wait(upstream, true);
    } else if (upstream->has_whole_response) {
        fetch->response.body = text_slice(&fetch->body);
        end(fetch);
    } else {
        fail_as_upstream_did(fetch);
    }
}

static void on_ready(void *self);

static void prepare_upstream(struct fetch *fetch, const struct url_pool *pool,
                             struct generation_ref *generation)
{
    fetch->target_pool = (struct target_pool){fetch->pool, 1, &pool->pool};
    fetch->target.generation = generation->number;
    fetch->target.pools.items = &fetch->target_pool;
    fetch->target.pools.count = 1;
    fetch->target.timeouts.body = FOREVER;
    upstream_request_init(&fetch->upstream, fetch->worker, &fetch->message, &fetch->target,
                          generation);
    upstream_request_set_owner(&fetch->upstream,
                               (struct upstream_owner){on_ready, fetch,
                                                       upstream_client_absent(&fetch->peers),
                                                       &fetch->private_conns});
}

/* Sends the request to its pool in the newest generation, or waits for a generation in which the
 * pool's name has been looked up. */
static void send_or_wait(struct fetch *fetch)
{
    const struct upstream_context *worker = fetch->worker;
    struct generation_ref *generation =
        worker->generation ? worker->generation : worker->last_generation;
    const struct url_pool *pool =
        generation ? table_get(generation->url_pools, slice_of(fetch->pool)) : NULL;
    if (!generation || (!worker->generation && pool && pool->awaits_lookup)) {
        fail(fetch, "%s", describe(ABORTED_SHUTDOWN));
    } else if (!pool) {
        fail(fetch, "%s is no longer set", fetch->pool);
    } else if (fetch->url.authority.length == 0) {
        fail(fetch, "the URL is not a valid http or https URL");
    } else if (fetch->url.is_secure != pool->url->is_secure ||
               !slice_equal(fetch->url.authority, pool->url->authority)) {
        fail(fetch, "the URL leads to %s://%.*s, and only the server that %s names is asked",
             fetch->url.is_secure ? "https" : "http", SLICE_ARGS(fetch->url.authority),
             fetch->pool);
    } else if (pool->awaits_lookup) {
        prepare_upstream(fetch, pool, generation);
        fetch->upstream.awaits_generation = true;
    } else if (pool->pool.backends.items[0].config->unresolved) {
        fail(fetch, "%s", pool->pool.backends.items[0].config->unresolved);
    } else {
        prepare_upstream(fetch, pool, generation);
        upstream_request_start(&fetch->upstream);
        take_turn(fetch);
    }
}

static void on_ready(void *self)
{
    struct fetch *fetch = self;
    if (fetch->upstream.awaits_generation && fetch->upstream.end_reason == NOT_ENDED) {
        upstream_request_finish(&fetch->upstream);
        send_or_wait(fetch);
    } else {
        take_turn(fetch);
    }
}

static void on_deadline(struct timer *timer)
{
    struct fetch *fetch = CONTAINER_OF(timer, struct fetch, deadline);
    const struct upstream_request *upstream = &fetch->upstream;
    fail(fetch, "%s within %s",
         upstream->awaits_generation ? "its name was not resolved"
         : upstream->attempt.is_sent ? "the server did not answer"
                                     : "the server could not be reached",
         duration_format(fetch->timeout).string);
}

static void on_start(struct loop_message *message)
{
    struct fetch *fetch = CONTAINER_OF(message, struct fetch, start);
    timer_start(&fetch->deadline, fetch->timeout);
    send_or_wait(fetch);
}

static void on_cancel(struct wakeup *wakeup)
{
    end(CONTAINER_OF(wakeup, struct fetch, cancel));
}

static void tell_owner(struct wakeup *wakeup)
{
    struct fetch *fetch = CONTAINER_OF(wakeup, struct fetch, done);
    fetch->on_done(fetch->owner, &fetch->response);
}

static void copy_url(struct fetch *fetch, const char *url)
{
    struct text resolved = {0};
    bool is_valid = url_resolve(slice_of(""), slice_of(url), &resolved);
    struct slice copy = ARENA_JOIN(&fetch->arena, text_slice(&resolved));
    fetch->arena.failed |= resolved.failed;
    if (is_valid && !fetch->arena.failed)
        fetch->url = url_parts(copy);
    text_free(&resolved);
}

static bool copy_request(struct fetch *fetch, const struct fetch_request *request)
{
    struct arena *arena = &fetch->arena;
    fetch->pool = arena_copy(arena, slice_of(request->pool));
    fetch->max_body = request->max_body;
    fetch->timeout = request->timeout;
    copy_url(fetch, request->url);

    struct slice method = slice_of(request->method ? request->method : "GET");
    bool has_body = request->body.length > 0 || !http_method_is_idempotent(method);
    struct request_message *message = &fetch->message;
    *message = (struct request_message){.head = {.method = method,
                                                 .target = fetch->url.target,
                                                 .minor_version = 1,
                                                 .framing = has_body ? BODY_SIZED : BODY_NONE,
                                                 .content_length = request->body.length},
                                        .body.is_complete = true,
                                        .grpc_deadline = FOREVER};
    const struct http_field defaults[] = {
        {SLICE("Host"), fetch->url.authority, .kind = FIELD_HOST},
        {SLICE("User-Agent"), SLICE("evenkeel/" EVENKEEL_VERSION), .kind = FIELD_OTHER},
    };
    if (!http_head_add_with_defaults(&message->head, request->fields, request->field_count,
                                     defaults, LENGTH_OF(defaults), arena) ||
        !http_head_move_to_arena(&message->head, 0, arena))
        return false;
    request_read_head(&message->request, &message->head, arena);
    text_add(&message->body.data, request->body);
    return !arena->failed && !message->body.data.failed;
}

struct fetch *fetch_start(struct upstream_context *worker, const struct fetch_request *request,
                          struct loop *loop, fetch_callback *on_done, void *owner)
{
    struct fetch *fetch = calloc(1, sizeof *fetch);
    if (!fetch)
        return NULL;
    if (!copy_request(fetch, request)) {
        free_fetch(fetch);
        return NULL;
    }
    fetch->worker = worker;
    fetch->on_done = on_done;
    fetch->owner = owner;
    fetch->start.deliver = on_start;
    timer_init(&fetch->deadline, worker->loop, on_deadline);
    wakeup_init(&fetch->cancel, worker->loop, on_cancel);
    wakeup_init(&fetch->done, loop, tell_owner);
    loop_post(worker->loop, &fetch->start);
    return fetch;
}

void fetch_release(struct fetch *fetch)
{
    if (!fetch)
        return;
    pthread_mutex_lock(&lock);
    fetch->is_released = true;
    bool is_done = fetch->is_done;
    if (!is_done)
        wakeup_send(&fetch->cancel);
    pthread_mutex_unlock(&lock);
    if (is_done) {
        wakeup_cancel(&fetch->done);
        free_fetch(fetch);
    }
}
