/* The listener's edits come first and the route's second, so that the route has the last word. */
#include <inttypes.h>

#include "proxy/http/exchange/state.h"
#include "route/path.h"

static void remove_edited(const struct header_edits *edits, struct http_head *head)
{
    ARRAY_EACH (name, edits->remove)
        http_head_remove_alike(head, *name);
    ARRAY_EACH (field, edits->set)
        http_head_remove_alike(head, field->name);
}

static void apply(const struct header_edits *edits, struct http_head *head, struct arena *arena)
{
    if (!edits->section.is_present ||
        !http_head_reserve(head, edits->set.count + edits->add.count, arena))
        return;
    remove_edited(edits, head);
    ARRAY_EACH (field, edits->set)
        http_head_add(head, *field);
    ARRAY_EACH (field, edits->add)
        http_head_add(head, *field);
}

/* Some servers merge trailers into the headers. Once the edits are out of reach, all must go. */
void edit_trailers(const struct exchange *exchange, struct http_head *trailers)
{
    http_head_remove_kinds(trailers, KIND(FIELD_CGI_VARIABLE));
    if (exchange->route) {
        remove_edited(&exchange->frontend->config->http.request_headers, trailers);
        remove_edited(&exchange->route->config->http.request_headers, trailers);
    } else if (exchange->has_header_edits) {
        trailers->fields.count = 0;
    }
}

static void replace_prefix(struct exchange *exchange, const struct prefix_config *prefix)
{
    struct slice target = exchange->head.target;
    struct slice query = target;
    struct slice path = slice_split(&query, '?');
    exchange->head.target = ARENA_JOIN(
        &exchange->arena, path_replace_prefix(path, prefix->from, prefix->to, &exchange->arena),
        slice_from(target, path.length));
}

/* The edits go on a copy of the list of fields, so keys still come from what the client sent. */
void edit_request(struct exchange *exchange)
{
    const struct route_config *route = exchange->route->config;
    const struct header_edits *first = &exchange->frontend->config->http.request_headers;
    const struct header_edits *second = &route->http.request_headers;
    if (route->replace_prefix.section.is_present && exchange->request.path.length > 0)
        replace_prefix(exchange, &route->replace_prefix);
    exchange->has_header_edits = first->section.is_present || second->section.is_present;
    if (!exchange->has_header_edits && !exchange->application)
        return;
    struct http_head *as_sent = arena_take(&exchange->arena, sizeof *as_sent);
    if (!as_sent)
        return;
    *as_sent = exchange->head;
    exchange->request.head = as_sent;
    if (exchange->application && http_head_reserve(&exchange->head, 0, &exchange->arena))
        http_head_remove(&exchange->head, slice_of(exchange->key.header));
    apply(first, &exchange->head, &exchange->arena);
    apply(second, &exchange->head, &exchange->arena);
}

/* The headers count in whole seconds, so 10/100ms is told as 100 in 1 s, and 1/1500ms as 2 in 3 s.
 * Where no small multiple of the period is exact, the window is rounded up. */
static struct rate in_whole_seconds(struct rate rate)
{
    struct rate told = rate;
    for (int periods = 1; told.period % SECOND != 0 && told.period < MINUTE && periods < 1000;
         periods++)
        told = (struct rate){told.count + rate.count, told.period + rate.period};
    return (struct rate){told.count, whole_seconds(told.period) * SECOND};
}

/* Both the form of the IETF's draft and its earlier one, which most clients still read. */
static void add_quota(struct exchange *exchange, struct http_head *head)
{
    static const char *const names[] = {"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset",
                                        "RateLimit-Policy", "RateLimit"};
    const struct limit_config *limit = exchange->admission.quota_limit->config;
    struct quota quota = exchange->admission.quota;
    struct rate rate = in_whole_seconds(limit->rate);
    struct text name = {0};
    for (const char *c = limit->section.name; *c; c++)
        text_add(&name,
                 (struct slice){*c >= ' ' && *c != '"' && *c != '\\' && !(*c & 0x80) ? c : "_", 1});
    struct text lines = {0};
    text_printf(&lines, "%" PRIu64 "\n%" PRIu64 "\n%" PRId64 "\n", rate.count, quota.remaining,
                whole_seconds(quota.reset));
    text_printf(&lines, "\"%s\";q=%" PRIu64 ";w=%" PRId64 "\n", text_string(&name), rate.count,
                rate.period / SECOND);
    text_printf(&lines, "\"%s\";r=%" PRIu64 ";t=%" PRId64, text_string(&name), quota.remaining,
                whole_seconds(quota.reset));
    struct slice values = ARENA_JOIN(&exchange->arena, text_slice(&lines));
    bool has_room = !lines.failed && http_head_reserve(head, LENGTH_OF(names), &exchange->arena);
    for (size_t i = 0; has_room && i < LENGTH_OF(names); i++) {
        http_head_remove(head, slice_of(names[i]));
        http_head_add(head, (struct http_field){slice_of(names[i]), slice_split(&values, '\n'),
                                                .kind = FIELD_OTHER});
    }
    text_free(&name);
    text_free(&lines);
}

void edit_response(struct exchange *exchange, struct http_head *head)
{
    if (exchange->admission.quota_limit)
        add_quota(exchange, head);
    apply(&exchange->frontend->config->http.response_headers, head, &exchange->arena);
    apply(&exchange->route->config->http.response_headers, head, &exchange->arena);
}
