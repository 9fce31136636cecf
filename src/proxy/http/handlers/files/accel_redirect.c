/* Forwards a request as the forward handler does. But if the response has X-Accel-Redirect, the
 * client gets the file that it names, from one of the route's `accel_redirect` folders. */
#include "base/log.h"
#include "http/file_name.h"
#include "proxy/http/handlers/files/response.h"
#include "proxy/http/handlers/files/rules.h"
#include "proxy/http/handlers/forward.h"

struct accel_route {
    accel_location_list locations;
    file_name_list script_endings;
    struct upstream_target *target;
    bool compresses;
};

struct accel_request {
    struct upstream_request *upstream; /* NULL once the backend has named a file */
    struct file_response response;
};

static const void *compile(struct pipeline_builder *builder)
{
    const accel_location_list *locations = &builder->config->accel_redirect;
    struct arena *arena = builder->arena;
    struct accel_route *route = locations->count > 0 ? arena_take(arena, sizeof *route) : NULL;
    if (!route || !ARENA_ARRAY(arena, route->locations, locations->count))
        return NULL;
    ARRAY_EACH (location, *locations)
        route->locations.items[route->locations.count++] = (struct accel_location){
            ARENA_JOIN(arena, location->prefix), builder_copy_string(builder, location->root)};
    route->script_endings = file_names_copy(builder, &builder->listener->script_endings);
    route->target = builder_route_target(builder);
    route->compresses = route_compresses(builder->route);
    return route;
}

/* The longest prefix wins. */
static const struct accel_location *find_location(const struct accel_route *route,
                                                  struct slice name)
{
    const struct accel_location *best = NULL;
    ARRAY_EACH (location, route->locations) {
        size_t length = location->prefix.length;
        if (name.length >= length && memcmp(name.data, location->prefix.data, length) == 0 &&
            (!best || length > best->prefix.length))
            best = location;
    }
    return best;
}

/* The backend's fields are kept, but for those about the body that it sent itself. */
static bool keep_fields(struct http_head *kept, const struct http_head *sent, struct arena *arena)
{
    static const char *const dropped[] = {
        "Accept-Ranges", "Content-Digest", "Content-Encoding", "Content-Length", "Content-MD5",
        "Content-Range", "Date",           "Digest",           "ETag",           "Last-Modified",
        "Location",      "Repr-Digest",    "Trailer",
    };
    if (!http_head_reserve(kept, sent->fields.count, arena))
        return false;
    ARRAY_EACH (field, sent->fields) {
        struct slice start = {field->name.data, MIN(field->name.length, strlen("X-Accel-"))};
        bool is_kept = field->value.length > 0 && !slice_is_any_case(start, "X-Accel-");
        for (size_t i = 0; is_kept && i < LENGTH_OF(dropped); i++)
            is_kept = !slice_is_any_case(field->name, dropped[i]);
        if (is_kept)
            http_head_add(kept, *field);
    }
    return http_head_move_to_arena(kept, 0, arena);
}

static void reject_unknown_location(struct exchange *exchange, struct slice path)
{
    static _Atomic nanos quiet_until;
    struct worker_context *worker = exchange_worker(exchange);
    exchange_end(exchange, ABORTED_BAD_RESPONSE);
    if (!warning_is_due(&quiet_until, worker_now(worker)))
        return;
    text_clear(&worker->scratch);
    text_add_printable(&worker->scratch, path);
    log_warning("listener %s: a backend sent X-Accel-Redirect: %.200s, which is no file under a "
                "prefix of the route's accel_redirect; add its prefix there",
                exchange_session(exchange)->listener->record.name, text_string(&worker->scratch));
}

/* The path is not normalised. An application may have put a user's text in it, so a dot segment is
 * refused as any hidden name is, and cannot lead to another user's file. */
static void look_up(struct accel_request *request, const struct accel_route *route,
                    struct slice path)
{
    struct exchange *exchange = request->response.exchange;
    struct arena *arena = exchange_arena(exchange);
    struct slice name;
    bool is_name = file_name_from_path(path, &name, arena);
    const struct accel_location *location = is_name ? find_location(route, name) : NULL;
    if (location)
        name = slice_from(name, location->prefix.length);

    if (!location && !arena->failed)
        reject_unknown_location(exchange, path);
    else if (location && file_name_is_hidden(name))
        exchange_end(exchange, REJECTED_NO_FILE);
    else if (!location || !file_cache_get(exchange_worker(exchange), &request->response.file,
                                          slice_of(location->root), name, false))
        exchange_end(exchange, REJECTED_RESOURCES);
}

/* The backend is let go at once, so that a slow download does not keep it busy. */
static void follow(struct accel_request *request, const struct accel_route *route,
                   struct http_head *head, struct slice target)
{
    struct exchange *exchange = request->response.exchange;
    upstream_request_set_cookie(request->upstream, head);
    if (keep_fields(&request->response.head, head, exchange_arena(exchange)))
        look_up(request, route, slice_split(&target, '?'));
    else
        exchange_end(exchange, REJECTED_RESOURCES);
    exchange_detach_upstream(exchange);
    upstream_request_finish(request->upstream);
    request->upstream = NULL;
}

static void forward(struct accel_request *request, const struct accel_route *route)
{
    struct exchange *exchange = request->response.exchange;
    struct upstream_request *upstream = request->upstream;
    struct piece first;
    if (upstream->status != 0) {
        forward_relay(exchange, upstream, NULL);
    } else if (forward_await_head(exchange, upstream, &first)) {
        struct slice target = http_head_value(first.head, "X-Accel-Redirect");
        if (target.length > 0 && first.head->status != 101)
            follow(request, route, first.head, target);
        else
            forward_relay(exchange, upstream, &first);
    }
}

static enum stage_result send_file(struct file_response *response, const struct accel_route *route)
{
    struct exchange *exchange = response->exchange;
    if (!exchange_is_active(exchange))
        return STAGE_ENDED;
    const struct file_lookup *lookup = file_ref_lookup(&response->file);
    if (!lookup)
        return STAGE_WAIT;
    if (response->head.status == 0) {
        enum end_reason failure = report_lookup(exchange, lookup);
        if (!may_send(&route->script_endings, lookup))
            return exchange_end(exchange, failure != NOT_ENDED ? failure : REJECTED_NO_FILE);
        file_response_begin(
            response, (struct representation){.type = media_type_of(slice_of(lookup->name), NULL),
                                              .original = lookup});
    }
    return file_response_send(response);
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const struct accel_route *route = config;
    struct accel_request *request = *state;
    if (!request) {
        request = *state = arena_take(exchange_arena(exchange), sizeof *request);
        if (!request)
            return exchange_end(exchange, REJECTED_RESOURCES);
        file_response_init(&request->response, exchange, route->compresses);
        request->upstream = forward_create(exchange, route->target);
        if (!request->upstream)
            return exchange_end(exchange, REJECTED_RESOURCES);
        upstream_request_start(request->upstream);
    }
    if (request->upstream)
        forward(request, route);
    return request->upstream ? forward_end_turn(exchange, request->upstream)
                             : send_file(&request->response, route);
}

static void finish(struct exchange *exchange, void *state, struct log_entry *entry)
{
    struct accel_request *request = state;
    if (request->upstream)
        forward_finish(exchange, request->upstream, entry);
    file_response_finish(&request->response);
}

const struct stage_kind accel_redirect_handler = {
    .name = "accel_redirect",
    .compile = compile,
    .run = run,
    .finish = finish,
};
