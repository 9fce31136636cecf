/* Takes a request through its rate and concurrency limits, and adds the RateLimit headers. The
 * limits that count by who has signed in wait for a second step, which follows the auth step. */
#include "proxy/http/steps/limits.h"

#include <inttypes.h>
#include <stdio.h>

#include "proxy/http/pipeline.h"
#include "proxy/http/steps/auth/auth.h"

struct limits_state {
    struct exchange *exchange;
    bool has_begun;
    struct admission admission;
};

/* Holds the headers as text, since the limit's settings may be gone by the time of the response. */
struct quota_headers {
    struct filter filter;
    struct slice values; /* one line for each of `header_names` */
};

struct permit_holder {
    struct filter filter;
    struct permit **permit;
};

extern const struct stage_kind limits_step;

/* Three fields of an early IETF draft, which most clients still read, and two of the current one.
 */
static const char *const header_names[] = {"RateLimit-Limit", "RateLimit-Remaining",
                                           "RateLimit-Reset", "RateLimit-Policy", "RateLimit"};

/* The access step may add the limits of an application, or those of another route. */
static const void *compile(struct pipeline_builder *builder)
{
    const struct route *route = builder->route;
    return route->limits.count > 0 || route->needs_key || route_checks_other_readings(route)
               ? NO_SETTINGS
               : NULL;
}

static void on_admission_change(struct admission *admission)
{
    exchange_wake(CONTAINER_OF(admission, struct limits_state, admission)->exchange);
}

/* Returns NULL when memory runs out. */
static struct admission *get_admission(struct exchange *exchange)
{
    void **slot = exchange_state_of(exchange, &limits_step);
    struct limits_state *state = *slot;
    if (!state) {
        state = *slot = arena_take(exchange_arena(exchange), sizeof *state);
        if (!state)
            return NULL;
        state->exchange = exchange;
        state->has_begun = false;
        admission_init(&state->admission, &exchange_worker(exchange)->admission,
                       exchange_request(exchange), on_admission_change);
        state->admission.will_sign_in = exchange_pipeline(exchange)->has_user_limits;
    }
    return &state->admission;
}

bool limits_add(struct exchange *exchange, const limit_list *limits, struct request *request)
{
    if (limits->count == 0)
        return true;
    struct admission *admission = get_admission(exchange);
    return admission && admission_add_for(admission, limits, request);
}

bool limits_are_new(struct exchange *exchange, const limit_list *limits)
{
    if (limits->count == 0)
        return false;
    const struct admission *admission = get_admission(exchange);
    return !admission || admission_has_new_limits(admission, limits);
}

const struct admission *limits_admission(struct exchange *exchange)
{
    const struct limits_state *state = *exchange_state_of(exchange, &limits_step);
    return state ? &state->admission : NULL;
}

/* The headers count in whole seconds, so 10/100ms is shown as 100 in 1 s, and 1/1500ms as 2 in 3 s.
 * If no small multiple of the period is a whole number of seconds, the window is rounded up. */
static struct rate in_whole_seconds(struct rate rate)
{
    struct rate shown = rate;
    for (int periods = 1; shown.period % SECOND != 0 && shown.period < MINUTE && periods < 1000;
         periods++)
        shown = (struct rate){shown.count + rate.count, shown.period + rate.period};
    return (struct rate){shown.count, whole_seconds(shown.period) * SECOND};
}

static struct slice format_quota(const struct limit_config *limit, struct quota quota,
                                 struct arena *arena)
{
    struct rate rate = in_whole_seconds(limit->rate);
    char *name = arena_copy(arena, slice_of(limit->section.name));
    if (!name)
        return slice_of("");
    for (char *c = name; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\' || (*c & 0x80))
            *c = '_';
    }

    struct text lines = {0};
    text_printf(&lines, "%" PRIu64 "\n%" PRIu64 "\n%" PRId64 "\n", rate.count, quota.remaining,
                whole_seconds(quota.reset));
    text_printf(&lines, "\"%s\";q=%" PRIu64 ";w=%" PRId64 "\n", name, rate.count,
                rate.period / SECOND);
    text_printf(&lines, "\"%s\";r=%" PRIu64 ";t=%" PRId64, name, quota.remaining,
                whole_seconds(quota.reset));
    struct slice values = ARENA_JOIN(arena, text_slice(&lines));
    arena->failed |= lines.failed;
    text_free(&lines);
    return values;
}

static void add_quota_headers(struct filter *filter, struct exchange *exchange,
                              struct http_head *head)
{
    struct slice values = ((struct quota_headers *)filter)->values;
    if (values.length == 0 ||
        !http_head_reserve(head, LENGTH_OF(header_names), exchange_arena(exchange)))
        return;
    for (size_t i = 0; i < LENGTH_OF(header_names); i++) {
        struct slice name = slice_of(header_names[i]);
        http_head_remove(head, name);
        http_head_add(head,
                      (struct http_field){name, slice_split(&values, '\n'), .kind = FIELD_OTHER});
    }
}

static const struct filter_kind quota_filter = {.name = "quota", .on_head = add_quota_headers};

/* Once a client has the end of its response, it may send its next request to another worker at
 * once. So the request stops counting as in flight just before that end is written. */
static bool release_before_end(struct filter *filter, struct exchange *exchange,
                               struct piece *piece)
{
    if (piece->is_last && !exchange_is_active(exchange))
        permit_release(((struct permit_holder *)filter)->permit);
    return true;
}

static const struct filter_kind permit_filter = {
    .name = "permit",
    .on_piece = release_before_end,
    .needs_response_end = true,
};

static enum stage_result conclude(struct exchange *exchange, struct admission *admission)
{
    if (admission->quota_limit) {
        struct quota_headers *quota = exchange_add_filter(exchange, &quota_filter, sizeof *quota);
        if (quota)
            quota->values = format_quota(admission->quota_limit->config, admission->quota,
                                         exchange_arena(exchange));
    }

    if (admission->state == ADMISSION_REFUSED) {
        char seconds[24];
        snprintf(seconds, sizeof seconds, "%" PRId64, whole_seconds(admission->retry_after));
        if (admission->retry_after > 0)
            exchange_set_error_field(exchange, "Retry-After", slice_of(seconds));
        return exchange_end(exchange, admission->refused_by ? REJECTED_LIMIT : REJECTED_RESOURCES);
    }

    if (admission->permit) {
        struct permit_holder *holder =
            exchange_add_filter(exchange, &permit_filter, sizeof *holder);
        if (holder)
            holder->permit = &admission->permit;
    }
    return STAGE_NEXT;
}

/* A client that closes while it is in the queue gives up its place at once. */
static enum stage_result await_admission(struct exchange *exchange, struct admission *admission)
{
    if (admission->state == ADMISSION_QUEUED && exchange_client_state(exchange).peer_ended)
        return exchange_end(exchange, ABORTED_CLIENT_LEFT);
    if (admission->state == ADMISSION_AWAITING_USER)
        return STAGE_NEXT;
    return admission_is_waiting(admission) ? STAGE_WAIT : conclude(exchange, admission);
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED, void **slot)
{
    struct limits_state *state = *slot;
    if (!state || !state->has_begun) {
        limits_add(exchange, &exchange_route(exchange)->limits, exchange_request(exchange));
        state = *slot;
        if (!state)
            return STAGE_NEXT;
        if (!admission_copy_limits(&state->admission, exchange_arena(exchange)))
            return exchange_end(exchange, REJECTED_RESOURCES);
        state->has_begun = true;
        admission_begin(&state->admission);
    }
    return await_admission(exchange, &state->admission);
}

static void finish(struct exchange *exchange, void *state, struct log_entry *entry)
{
    struct admission *admission = &((struct limits_state *)state)->admission;
    if (entry && admission->refused_by)
        entry->limit = ARENA_JOIN(exchange_arena(exchange),
                                  slice_of(admission->refused_by->config->section.name));
    admission_cancel(admission);
    permit_release(&admission->permit);
}

const struct stage_kind limits_step = {
    .name = "limits",
    .compile = compile,
    .run = run,
    .finish = finish,
    .needs_route = true,
};

static const void *compile_user_limits(struct pipeline_builder *builder)
{
    if (!route_may_authenticate(builder->route) || !compile(builder))
        return NULL;
    ARRAY_EACH (limit, builder->generation->config->limits)
        builder->pipeline->has_user_limits |= limit_counts_users(limit);
    return builder->pipeline->has_user_limits ? NO_SETTINGS : NULL;
}

static enum stage_result run_user_limits(struct exchange *exchange, const void *config UNUSED,
                                         void **admission)
{
    struct limits_state *state = *exchange_state_of(exchange, &limits_step);
    if (state && state->admission.state == ADMISSION_AWAITING_USER) {
        *admission = &state->admission;
        admission_continue(*admission);
    }
    return *admission ? await_admission(exchange, *admission) : STAGE_NEXT;
}

const struct stage_kind user_limits_step = {
    .name = "user_limits",
    .compile = compile_user_limits,
    .run = run_user_limits,
};
