/* Restores the runtime from the text of a state. A line is skipped if it is not understood, or if
 * it names something that no longer exists. */
#include <stdlib.h>

#include "daemon/runtime/state.h"
#include "daemon/runtime/state_dns.h"
#include "daemon/runtime/state_jwks.h"
#include "upstream/pool/health.h"

struct line_kind {
    const char *pattern;
    void (*handle)(const struct words *, void *);
};

static void read_lines(struct slice state, const struct line_kind *kinds, size_t count,
                       void *context)
{
    while (state.length > 0) {
        struct slice line = slice_split(&state, '\n');
        for (const struct line_kind *kind = kinds; kind < kinds + count; kind++) {
            size_t length = strcspn(kind->pattern, " ") + 1;
            if (line.length < length || memcmp(line.data, kind->pattern, length) != 0)
                continue;
            alignas(max_align_t) char storage[512];
            struct arena arena = arena_over(storage, sizeof storage);
            struct words words;
            struct words arguments;
            if (words_split(line, &arena, &words) && words_match(&words, kind->pattern, &arguments))
                kind->handle(&arguments, context);
            arena_free(&arena);
        }
    }
}

void state_each(struct slice state, const char *pattern,
                void (*handle)(const struct words *, void *), void *context)
{
    read_lines(state, &(struct line_kind){pattern, handle}, 1, context);
}

static int64_t number_at(const struct words *words, size_t index, int64_t min, int64_t max)
{
    int64_t number = strtoll(words->items[index], NULL, 10);
    return MAX(min, MIN(number, max));
}

static uint64_t hex_at(const struct words *words, size_t index)
{
    return strtoull(words->items[index], NULL, 16);
}

static enum admin_state admin_state_at(const struct words *words, size_t index)
{
    enum admin_state admin_state = ADMIN_STATE_DISABLED;
    while (admin_state > ADMIN_STATE_ENABLED &&
           strcmp(words->items[index], admin_state_names[admin_state]) != 0)
        admin_state--;
    return admin_state;
}

static void restore_override(const struct words *words, void *runtime)
{
    overrides_set(&((struct runtime *)runtime)->overrides, words->items[0], words->items[1],
                  admin_state_at(words, 2),
                  (int)number_at(words, 3, WEIGHT_AS_IN_FILE, MAX_WEIGHT));
}

static void forget_override(const struct words *words, void *runtime)
{
    overrides_set(&((struct runtime *)runtime)->overrides, words->items[0], words->items[1],
                  ADMIN_STATE_ENABLED, WEIGHT_AS_IN_FILE);
}

static void restore_address(const struct words *words, void *runtime)
{
    struct dns_record record = {0};
    if (ip_parse(slice_of(words->items[1]), &record.ip))
        discovery_restore_record(&((struct runtime *)runtime)->discovery, words->items[0], record);
}

static void restore_service(const struct words *words, void *runtime)
{
    struct dns_record record = {.target = (char *)words->items[1],
                                .port = number_at(words, 2, 1, UINT16_MAX),
                                .priority = number_at(words, 3, 0, UINT16_MAX),
                                .weight = number_at(words, 4, 0, UINT16_MAX)};
    if (record.target[0] != '\0')
        discovery_restore_record(&((struct runtime *)runtime)->discovery, words->items[0], record);
}

void state_restore_inputs(struct runtime *runtime, struct slice state)
{
    static const struct line_kind kinds[] = {
        {"override POOL BACKEND ADMIN_STATE WEIGHT", restore_override},
        {"address NAME ADDRESS", restore_address},
        {"service NAME TARGET PORT PRIORITY WEIGHT", restore_service},
        {"source NAME DOMAIN", state_restore_source},
        {"lone NAME ADDRESS", state_restore_lone_address},
        {"missing NAME TIME", state_restore_missing},
        {"forget name NAME", state_forget_name},
        {"forget override POOL BACKEND", forget_override},
    };
    read_lines(state, kinds, LENGTH_OF(kinds), runtime);
}

/* Some lines name a subject, which the lines after them are about. */
struct restorer {
    struct runtime *runtime;
    nanos now;
    struct pool_state *pool;
    struct subject {
        struct counter_kinds kinds;
        struct counters *counters;
        struct counters *latency;
        struct limiter *limiter;
        struct backend_state *backend;
    } subject;
};

static void *find(const struct registry *registry, const char *name)
{
    return table_get(&registry->by_name, slice_of(name));
}

static void restore_generation(const struct words *words, void *restorer)
{
    ((struct restorer *)restorer)->runtime->files_applied = number_at(words, 0, 1, INT64_MAX - 1);
}

static void restore_listener(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct listener *found = find(&restorer->runtime->listeners, words->items[0]);
    restorer->subject =
        found ? (struct subject){listener_counters, &found->counters, .latency = &found->latency}
              : (struct subject){0};
}

static void restore_limit(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct limit_state *found = find(&restorer->runtime->limits, words->items[0]);
    restorer->subject =
        found ? (struct subject){limit_counters, &found->counters, .limiter = found->limiter}
              : (struct subject){0};
    if (found)
        found->secret = hex_at(words, 1);
}

static void forget_limit(const struct words *words, void *context)
{
    const struct restorer *restorer = context;
    struct limit_state *found = find(&restorer->runtime->limits, words->items[0]);
    if (found)
        limiter_restore_empty(found->limiter);
}

static void restore_application(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct application_state *found = find(&restorer->runtime->applications, words->items[0]);
    restorer->subject = found ? (struct subject){application_counters, .counters = &found->counters}
                              : (struct subject){0};
}

static void restore_cache(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct cache *found = find(&restorer->runtime->caches, words->items[0]);
    restorer->subject = found ? (struct subject){cache_counters, .counters = &found->counters}
                              : (struct subject){0};
}

static void restore_links(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct link_table *found = find(&restorer->runtime->links, words->items[0]);
    restorer->subject = found ? (struct subject){links_counters, .counters = &found->counters}
                              : (struct subject){0};
}

static void restore_pool(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    restorer->subject = (struct subject){0};
    restorer->pool = find(&restorer->runtime->pools, words->items[0]);
    if (restorer->pool)
        restorer->pool->cursors[TIER_MAIN] = number_at(words, 1, 0, INT64_MAX);
}

static void restore_backend(const struct words *words, void *context)
{
    struct restorer *restorer = context;
    struct backend_state *found =
        restorer->pool ? find(&restorer->pool->backends, words->items[0]) : NULL;
    restorer->subject = found ? (struct subject){backend_counters, &found->counters,
                                                 &found->latency, .backend = found}
                              : (struct subject){0};
}

static void restore_use(const struct words *words, void *context)
{
    const struct restorer *restorer = context;
    if (restorer->subject.limiter)
        limiter_charge(restorer->subject.limiter, hex_at(words, 0),
                       (double)MIN(hex_at(words, 1), 1ULL << 52) / 1e6,
                       (nanos)MIN(hex_at(words, 2), (uint64_t)limit_time(restorer->now)));
}

static void forget_account(const struct words *words, void *context)
{
    const struct restorer *restorer = context;
    if (restorer->subject.limiter)
        limiter_restore_account(restorer->subject.limiter, hex_at(words, 0));
}

static void restore_count(const struct words *words, void *context)
{
    const struct subject *subject = &((struct restorer *)context)->subject;
    ARRAY_EACH (kind, subject->kinds) {
        if (strcmp(kind->name, words->items[0]) == 0 &&
            strcmp(kind->cause ? kind->cause : "-", words->items[1]) == 0)
            counters_add(subject->counters, 0, kind - subject->kinds.items,
                         number_at(words, 2, 0, INT64_MAX));
    }
}

static void restore_latency(const struct words *words, void *context)
{
    const struct subject *subject = &((struct restorer *)context)->subject;
    for (unsigned i = 0; subject->latency && i <= HISTOGRAM_BUCKETS; i++) {
        if (strcmp(i < HISTOGRAM_BUCKETS ? histogram_bounds[i].seconds : "sum", words->items[0]) ==
            0)
            counters_add(subject->latency, 0, i, number_at(words, 1, 0, INT64_MAX));
    }
}

static void restore_health(const struct words *words, void *context)
{
    const struct restorer *restorer = context;
    const struct backend_state *backend = restorer->subject.backend;
    struct endpoint *endpoint = backend ? endpoint_find(backend, words->items[0]) : NULL;
    nanos latest = restorer->now + 366 * DAY;
    if (endpoint)
        health_inherit(endpoint,
                       &(struct inherited_health){
                           .check_id = hex_at(words, 1),
                           .is_up = strcmp(words->items[2], "up") == 0,
                           .changed_at = number_at(words, 3, 0, restorer->now),
                           .ejected_until = number_at(words, 4, 0, latest),
                           .backoff = number_at(words, 5, 0, 366 * DAY),
                           .slow_start_at = number_at(words, 6, 0, restorer->now),
                           .agent = {true, number_at(words, 9, 0, 1) ? VERDICT_DOWN : VERDICT_UP,
                                     admin_state_at(words, 7), true, number_at(words, 8, 0, 100)},
                           .reason = words->items[10],
                       });
}

void state_restore_observations(struct runtime *runtime, struct slice state, nanos now)
{
    static const struct line_kind kinds[] = {
        {"use FINGERPRINT MILLIONTHS TIME", restore_use},
        {"forget key FINGERPRINT", forget_account},
        {"forget limit NAME", forget_limit},
        {"generation NUMBER", restore_generation},
        {"listener NAME", restore_listener},
        {"limit NAME SECRET", restore_limit},
        {"application NAME", restore_application},
        {"cache NAME", restore_cache},
        {"links FILE", restore_links},
        {"pool NAME TICKET", restore_pool},
        {"backend NAME", restore_backend},
        {"count NAME CAUSE VALUE", restore_count},
        {"latency BOUND VALUE", restore_latency},
        {"health ADDRESS CHECK VERDICT SINCE OUT_UNTIL BACKOFF WARMING ADMIN_STATE PERCENT "
         "SAYS_DOWN "
         "REASON",
         restore_health},
    };
    read_lines(state, kinds, LENGTH_OF(kinds), &(struct restorer){runtime, .now = now});
    if (state.length == 0)
        return; /* a reload restores nothing, and its limiters have traffic */
    state_restore_jwks(runtime, state);
    ARRAY_EACH (limit, runtime->current->limits)
        limiter_restore_finish(limit->state->limiter, limit_time(now));
}
