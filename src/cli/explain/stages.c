/* Any stage is told by how it changes the request, and by whether it ends the exchange. So a new
 * stage needs nothing here. `descriptions` adds what a stage decides without changing anything. */
#include "cli/explain/stages.h"

#include <inttypes.h>

#include "cli/explain/guards.h"
#include "cli/explain/routes.h"
#include "fastcgi/record.h"
#include "http/h1/write.h"
#include "proxy/http/handlers/cache/route.h"
#include "proxy/http/steps/limits.h"

#define MAX_BODY_SHOWN 1024

extern const struct stage_kind cache_handler, files_handler;

static void describe_misdirected(struct report *report, struct exchange *exchange,
                                 const struct route *route UNUSED)
{
    const struct request *request = exchange_request(exchange);
    if (!exchange_is_active(exchange))
        report_say(report, "the TLS server name '%.*s' leads elsewhere than the host %.*s",
                   SLICE_ARGS(request->server_name), SLICE_ARGS(request->host));
}

static void describe_access(struct report *report, struct exchange *exchange,
                            const struct route *route)
{
    struct request *request = exchange_request(exchange);
    explain_networks(report, request, route);
    if (request->application.length > 0)
        report_say(report, "the API key is that of application %.*s",
                   SLICE_ARGS(request->application));
}

static void describe_max_body(struct report *report, struct exchange *exchange UNUSED,
                              const struct route *route)
{
    report_say(report, "allows a body of %" PRIu64 " bytes", route_max_body(route));
}

static void describe_limits(struct report *report, struct exchange *exchange,
                            const struct route *route)
{
    explain_limits(report, route, limits_admission(exchange));
}

static void describe_user_limits(struct report *report, struct exchange *exchange,
                                 const struct route *route UNUSED)
{
    explain_user_limits(report, limits_admission(exchange));
}

static void describe_short_link(struct report *report, struct exchange *exchange,
                                const struct route *route)
{
    report_say(report, "%s has %s", route->config->links.name,
               exchange_is_active(exchange) ? "no such code" : "this code");
}

static void describe_mirror(struct report *report, struct exchange *exchange,
                            const struct route *route)
{
    const struct mirror_config *mirror = &route->config->mirror;
    if (exchange_message(exchange)->head.upgrade.length > 0)
        report_say(report, "an upgrade is not copied");
    else if (mirror->sample.part == mirror->sample.whole)
        report_say(report, "pool %s gets a copy", mirror->pool.name);
    else
        report_say(report, "pool %s gets a copy of %u in %u requests", mirror->pool.name,
                   mirror->sample.part, mirror->sample.whole);
}

static void describe_purge(struct report *report, struct exchange *exchange,
                           const struct route *route)
{
    if (exchange_end_reason(exchange) == REJECTED_DENIED) {
        report_say(report, "the client is not in purge_from");
    } else if (!exchange_is_active(exchange)) {
        report_say(report, "is for cache %s", route->config->cache.name.name);
        report_unknown_fact(report, "what is cached; the cache counts as empty");
    }
}

static void describe_files(struct report *report, struct exchange *exchange,
                           const struct route *route)
{
    ARRAY_EACH (root, route->config->files.roots)
        report_say(report, "serves %s", *root);
    if (exchange_is_active(exchange))
        report_say(report, "leaves this request to the pool");
    report_unknown_fact(report,
                        "which files the daemon's user can read; they are looked up as you, "
                        "on this machine");
}

static void describe_accel_redirect(struct report *report, struct exchange *exchange UNUSED,
                                    const struct route *route UNUSED)
{
    report_say(report, "the backend may name a file to send, in X-Accel-Redirect");
}

static void describe_forward(struct report *report, struct exchange *exchange,
                             const struct route *route UNUSED)
{
    if (exchange_end_reason(exchange) == REJECTED_NO_ROUTE)
        report_say(report, "the path names no script that the FastCGI pool may run");
}

/* Each is called once its stage has run. */
static const struct {
    const char *stage;
    void (*describe)(struct report *report, struct exchange *exchange, const struct route *route);
} descriptions[] = {
    {"misdirected", describe_misdirected},
    {"forward", describe_forward},
    {"access", describe_access},
    {"max_body", describe_max_body},
    {"limits", describe_limits},
    {"auth", explain_auth},
    {"user_limits", describe_user_limits},
    {"short_link", describe_short_link},
    {"mirror", describe_mirror},
    {"purge", describe_purge},
    {"files", describe_files},
    {"accel_redirect", describe_accel_redirect},
};

static bool has_field(const struct http_head *head, const struct http_field *wanted)
{
    ARRAY_EACH (field, head->fields) {
        if (slice_equal_any_case(field->name, wanted->name) &&
            slice_equal(field->value, wanted->value))
            return true;
    }
    return false;
}

/* The values are left to the head at the end of the report. */
static void tell_changes(struct report *report, const struct http_head *before,
                         const struct http_head *after)
{
    static const char *const verbs[] = {"removes", "changes", "adds"};
    const char *names[] = {"", "", ""};
    if (!slice_equal(before->target, after->target))
        report_say(report, "%.*s becomes %.*s", SLICE_ARGS(before->target),
                   SLICE_ARGS(after->target));
    ARRAY_EACH (field, before->fields) {
        if (!has_field(after, field)) {
            size_t verb = http_head_find(after, field->name) ? 1 : 0;
            names[verb] = report_format(report, "%s, %.*s", names[verb], SLICE_ARGS(field->name));
        }
    }
    ARRAY_EACH (field, after->fields) {
        const struct http_field *former = http_head_find(before, field->name);
        if (!has_field(before, field) && (!former || has_field(after, former)))
            names[2] = report_format(report, "%s, %.*s", names[2], SLICE_ARGS(field->name));
    }
    for (size_t verb = 0; verb < LENGTH_OF(verbs); verb++) {
        if (names[verb][0])
            report_say(report, "%s %s", verbs[verb], names[verb] + strlen(", "));
    }
}

static void tell_client(struct report *report, const struct request *request,
                        const struct listener_config *listener)
{
    const struct ip *peer = &report->request.client;
    const char *name =
        ip_is_known(peer) ? report_format(report, "%s", ip_format(peer).string) : "a Unix socket";
    report_begin_step(report, "client");
    if (memcmp(peer, &request->client, sizeof *peer) != 0)
        report_say(report, "%s, by the X-Forwarded-For of the trusted proxy %s",
                   ip_format(&request->client).string, name);
    else if (networks_contain(&listener->trusted_proxies, peer) && listener->mode == MODE_HTTP)
        report_say(report, "%s, a trusted proxy", name);
    else
        report_say(report, "%s%s", name,
                   report->is_client_assumed ? ", unless --from gives another" : "");
    report->is_client_assumed = false;
    if (listener->accept_proxy_protocol)
        report_say(report, "that address must come in a PROXY header");
}

/* Some fields are gone before any route is tried. */
static void tell_dropped_fields(struct report *report, const struct http_head *head)
{
    ARRAY_EACH (sent, report->request.headers) {
        unsigned kind = KIND(http_field_kind_of(sent->name));
        if (http_head_find(head, sent->name) || (kind & HOP_BY_HOP_KINDS))
            continue;
        bool needs_trust = kind & FORWARDING_KINDS & ~KIND(FIELD_FORWARDED_LOOKALIKE);
        report_say(report, "its %.*s is dropped%s", SLICE_ARGS(sent->name),
                   needs_trust                 ? ", since it is not in trusted_proxies"
                   : kind == KIND(FIELD_OTHER) ? ", since only a sign-in may set it"
                                               : "");
    }
}

static void tell_ending(struct report *report, struct exchange *exchange)
{
    enum end_reason reason = exchange_end_reason(exchange);
    struct slice detail = exchange_detail(exchange);
    if (end_reason_is_error(reason))
        report_say(report, "refuses with %u: %s", end_reasons[reason].status,
                   detail.length > 0 ? report_format(report, "%.*s", SLICE_ARGS(detail))
                                     : end_reasons[reason].explanation);
    else if (reason != COMPLETED_PROXIED && report->first_line.length > 0)
        report_say(report, "answers %s", report->first_line.data + strlen("HTTP/1.1 "));
}

/* A request that is malformed, or cannot be routed, ends before its first stage. */
static void tell_routing(struct report *report, struct exchange *exchange,
                         const struct route *route)
{
    struct request *request = exchange_request(exchange);
    enum end_reason reason = exchange_end_reason(exchange);
    tell_client(report, request, route->frontend->config);
    if (reason != NOT_ENDED && reason != REJECTED_NO_ROUTE && reason != REJECTED_METHOD) {
        report_begin_step(report, "request");
        return;
    }
    tell_dropped_fields(report, request->head);
    struct slice path = {request->target.data, slice_length_before(request->target, "?")};
    if (request->path.length > 0 && !slice_equal(path, request->path)) {
        report_begin_step(report, "request");
        report_say(report, "routes see the path as %.*s", SLICE_ARGS(request->path));
    }
    explain_routes(report, request, route);
}

static void tell_cache_key(struct report *report, struct exchange *exchange,
                           const struct cached_route *route)
{
    const char *name = route->cache->record.name;
    struct slice method = exchange_message(exchange)->head.method;
    if (!slice_is(method, "GET") && !slice_is(method, "HEAD")) {
        report_say(report, "%s answers only GET and HEAD", name);
        return;
    }
    struct query query = {0};
    cached_route_key(route, exchange, &query);
    report->cache_key =
        slice_of(report_format(report, "%.*s %016" PRIx64, SLICE_ARGS(query.key), query.source));
    report_say(report, "%s, under the key %s", name, report->cache_key.data);
    report_unknown_fact(report, "what is cached, and whether the response may be; this counts as a "
                                "miss");
}

static void conclude_stage(struct stage_observer *observer, struct exchange *exchange,
                           const struct route *route)
{
    struct report *report = observer->report;
    for (size_t i = 0; i < LENGTH_OF(descriptions); i++) {
        if (strcmp(descriptions[i].stage, observer->running->name) == 0)
            descriptions[i].describe(report, exchange, route);
    }
    if (observer->running == &cache_handler && report->cache_key.length > 0 &&
        !observer->is_fetched && exchange_end_reason(exchange) == COMPLETED_PROXIED)
        report_say(report, "would not store the response to this request");
    if (exchange_end_reason(exchange) != COMPLETED_PROXIED)
        tell_changes(report, &observer->before, &exchange_message(exchange)->head);
}

static void on_stage(struct offline_observer *self, struct exchange *exchange,
                     const struct route *route, const struct stage *stage)
{
    struct stage_observer *observer = (struct stage_observer *)self;
    struct report *report = observer->report;
    if (observer->running)
        conclude_stage(observer, exchange, route);
    else
        tell_routing(report, exchange, route);
    observer->running = stage ? stage->kind : NULL;
    if (!stage) {
        if (exchange_end_reason(exchange) == REJECTED_NO_ROUTE && !route->pool)
            report_begin_step(report, "answer");
        tell_ending(report, exchange);
        return;
    }

    report_begin_step(report, stage->kind->name);
    observer->own_message = exchange_message(exchange);
    observer->before = observer->own_message->head;
    if (!http_head_move_to_arena(&observer->before, 0, &report->arena))
        observer->before = (struct http_head){.target = SLICE("")};
    if (stage->kind == &cache_handler)
        tell_cache_key(report, exchange, stage->config);
}

static void add_pair(struct report *report, header_list *list, struct slice name,
                     struct slice value)
{
    list->items[list->count++] = (struct http_field){
        .name = ARENA_JOIN(&report->arena, name),
        .value = ARENA_JOIN(&report->arena, report_shown_value(report, name, value))};
}

/* The head is written out as for the wire, which adds the fields of its framing. */
static void keep_head(struct report *report, const struct http_head *head)
{
    struct text wire = {0};
    http_write_head(head, head->framing, NULL, &wire);
    struct slice rest = text_slice(&wire);
    report->first_line = ARENA_JOIN(&report->arena, slice_trim(slice_split(&rest, '\n')));
    size_t most = head->fields.count + 4;
    if (ARENA_ARRAY(&report->arena, report->headers, most)) {
        for (struct slice line; report->headers.count < most &&
                                (line = slice_trim(slice_split(&rest, '\n'))).length;) {
            struct slice name = slice_split(&line, ':');
            add_pair(report, &report->headers, name, slice_trim(line));
        }
    }
    report->arena.failed |= wire.failed;
    text_free(&wire);
}

/* A length of FastCGI is one byte, or four if its top bit is set. */
static size_t take_length(struct slice *rest)
{
    size_t size = rest->data[0] & 0x80 ? 4 : 1;
    size_t length = rest->data[0] & 0x7f;
    for (size_t i = 1; i < size; i++)
        length = length << 8 | (unsigned char)rest->data[i];
    *rest = slice_from(*rest, size);
    return length;
}

/* The daemon has written the records, and never splits a variable between two. */
static void keep_params(struct report *report, struct slice records)
{
    if (records.length == 0 || !ARENA_ARRAY(&report->arena, report->params, records.length / 2))
        return;
    while (records.length > 0) {
        const unsigned char *header = (const unsigned char *)records.data;
        struct slice rest = {records.data + FASTCGI_HEADER_SIZE, header[4] << 8 | header[5]};
        records = slice_from(records, FASTCGI_HEADER_SIZE + rest.length);
        while (header[1] == FASTCGI_PARAMS && rest.length > 0) {
            size_t name_length = take_length(&rest);
            size_t value_length = take_length(&rest);
            add_pair(report, &report->params, (struct slice){rest.data, name_length},
                     (struct slice){rest.data + name_length, value_length});
            rest = slice_from(rest, name_length + value_length);
        }
    }
}

static void on_forward(struct offline_observer *self, const struct request_message *message,
                       struct slice params)
{
    struct stage_observer *observer = (struct stage_observer *)self;
    observer->is_fetched = message != observer->own_message;
    tell_changes(observer->report, &observer->before, &message->head);
    keep_head(observer->report, &message->head);
    keep_params(observer->report, params);
}

static void on_answer(struct offline_observer *self, const struct piece *piece)
{
    struct stage_observer *observer = (struct stage_observer *)self;
    struct report *report = observer->report;
    keep_head(report, piece->head);
    bool is_file = observer->running == &files_handler && piece->head->status < 400;
    if (!is_file && piece->data.length <= MAX_BODY_SHOWN &&
        !slice_is(report->request.method, "HEAD"))
        report->body = ARENA_JOIN(&report->arena, piece->data);
}

static void on_connection(struct offline_observer *self, struct request *request,
                          const struct route *route, const struct admission *admission)
{
    struct report *report = ((struct stage_observer *)self)->report;
    tell_client(report, request, route->frontend->config);
    explain_routes(report, request, route);
    report_begin_step(report, "access");
    explain_networks(report, request, route);
    report_begin_step(report, "limits");
    explain_limits(report, route, admission);
}

void stage_observer_init(struct stage_observer *observer, struct report *report)
{
    *observer =
        (struct stage_observer){{on_stage, on_forward, on_answer, on_connection}, .report = report};
}
