#include "limit/application.h"

static bool start(struct record *record, void *workers)
{
    return counters_init(&((struct application_state *)record)->counters, APPLICATION_COUNTER_COUNT,
                         *(unsigned *)workers);
}

static void finish(struct record *record)
{
    counters_free(&((struct application_state *)record)->counters);
}

void application_states_init(struct registry *states)
{
    registry_init(states, sizeof(struct application_state), finish);
}

bool applications_build(struct applications *applications, const struct config *config,
                        struct arena *arena, const limit_list *limits, struct registry *states,
                        unsigned workers)
{
    if (!ARENA_ARRAY(arena, *applications, config->applications.count))
        return false;
    ARRAY_EACH (declared, config->applications) {
        struct application *application = &applications->items[applications->count++];
        application->config = declared;
        application->state = registry_hold(states, declared->section.name, start, &workers);
        if (!application->state || !ARENA_ARRAY(arena, application->limits, declared->limits.count))
            return false;
        ARRAY_EACH (reference, declared->limits)
            application->limits.items[application->limits.count++] =
                limits->items[reference->index];
        ARRAY_EACH (digest, declared->key_sha256) {
            if (!table_put(&applications->by_digest, digest_slice(digest), application))
                return false;
        }
    }
    return true;
}

void applications_finish(struct applications *applications)
{
    ARRAY_EACH (application, *applications) {
        if (application->state)
            record_release(&application->state->record);
    }
    table_free(&applications->by_digest);
}

/* Only a digest is compared, so the time that this takes says nothing about any key. */
static const struct application *owner_of(const struct applications *applications, struct slice key)
{
    struct digest digest = digest_of(key);
    return key.length > 0 ? table_get(&applications->by_digest, digest_slice(&digest)) : NULL;
}

/* X-API-Key comes first, since Authorization may then be meant for the backend. */
const struct application *applications_identify(const struct applications *applications,
                                                const struct http_head *head, const char **header)
{
    struct slice key = http_head_value(head, *header = "X-API-Key");
    if (key.length > 0)
        return owner_of(applications, key);
    key = http_head_value(head, *header = "Authorization");
    return slice_is_any_case(slice_split(&key, ' '), "Bearer")
               ? owner_of(applications, slice_trim(key))
               : NULL;
}

bool application_is_allowed(const struct application *application, struct request *request,
                            bool ignores_case)
{
    const struct router *router = application->config->router;
    if (!router)
        return true;
    struct route_match match =
        ignores_case
            ? router_match_reading(router, request, &(struct route_filter){.ignores_case = true})
            : router_match(router, request);
    return match.index != ROUTE_NONE && !match.is_undecided;
}
