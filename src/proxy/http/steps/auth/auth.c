/* Has a request checked by the authenticator of its route, and by those of any other routes that a
 * backend might take its path for. */
#include "proxy/http/steps/auth/auth.h"

#include "proxy/http/pipeline.h"
#include "proxy/http/steps/auth/response.h"

struct auth_state {
    struct generation_ref *generation; /* of the authenticators; NULL once they have all passed */
    size_t count;
    size_t passed;
    bool is_checking;
    struct {
        const struct route *route;
        struct slice path;
    } required[MAX_AUTHENTICATORS];
    struct identity identity;
    struct auth_check check;
};

extern const struct stage_kind auth_step;

static const void *compile(struct pipeline_builder *builder)
{
    return route_may_authenticate(builder->route) ? NO_SETTINGS : NULL;
}

const struct route *auth_required(struct exchange *exchange, size_t index)
{
    const struct auth_state *state = *exchange_state_of(exchange, &auth_step);
    return state && index < state->count ? state->required[index].route : NULL;
}

bool auth_is_lacking(struct exchange *exchange, const struct route *route)
{
    if (!route->authenticator)
        return false;
    bool goes_by_path = route->authenticator->config->type == AUTH_FORWARD;
    const struct route *required;
    for (size_t i = 0; (required = auth_required(exchange, i)); i++) {
        if (goes_by_path ? required == route : required->authenticator == route->authenticator)
            return false;
    }
    return true;
}

bool auth_require(struct exchange *exchange, const struct route *route, struct slice path)
{
    void **slot = exchange_state_of(exchange, &auth_step);
    struct auth_state *state = *slot;
    if (!state) {
        state = *slot = arena_take(exchange_arena(exchange), sizeof *state);
        if (!state)
            return false;
        memset(state, 0, offsetof(struct auth_state, required));
        state->generation = exchange_generation(exchange);
        refcount_retain(&state->generation->refs);
    }
    if (state->count == MAX_AUTHENTICATORS)
        return false;
    state->required[state->count].route = route;
    state->required[state->count++].path = path;
    return true;
}

static void start_check(struct exchange *exchange, struct auth_state *state)
{
    state->is_checking = true;
    state->check = (struct auth_check){
        .authenticator = state->required[state->passed].route->authenticator,
        .message = exchange_message(exchange),
        .path = state->required[state->passed].path,
        .worker = &exchange_worker(exchange)->upstream,
        .generation = state->generation,
        .client = session_as_client(exchange_session(exchange)),
        .on_done = exchange_wake,
        .owner = exchange,
    };
    auth_check_start(&state->check);
}

/* The first check says who the user is. Returns false if a later one names someone else, since the
 * spelling of the path would then choose who the backend sees. */
static bool note_identity(struct auth_state *state, struct arena *arena)
{
    const struct identity *found = &state->check.identity;
    struct slice name = slice_of(state->check.authenticator->config->section.name);
    struct identity *identity = &state->identity;
    if (state->passed == 0) {
        *identity = *found;
        identity->authenticator = ARENA_JOIN(arena, name);
        return true;
    }
    if (!slice_equal(identity->authenticator, name) ||
        !slice_equal(identity->cache_key, found->cache_key))
        identity->cache_key.length = 0;
    return identity->user.length == 0 || found->user.length == 0 ||
           slice_equal(identity->user, found->user);
}

static void edit_request(struct request_message *message, const struct auth_check *check)
{
    const struct auth_config *config = check->authenticator->config;
    struct http_head *head = &message->head;
    if ((config->passes_authorization && config->forward.copy_headers.count == 0) ||
        !message_begin_edits(message))
        return;
    if (!config->passes_authorization)
        http_head_remove_kinds(head, KIND(FIELD_AUTHORIZATION));
    ARRAY_EACH (name, config->forward.copy_headers)
        http_head_remove_alike(head, *name);
    if (check->for_backend.count > 0 &&
        http_head_reserve(head, check->for_backend.count, message->request.arena)) {
        ARRAY_EACH (field, check->for_backend)
            http_head_add(head, *field);
    }
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED, void **slot)
{
    struct auth_state *state = *slot;
    struct request_message *message = exchange_message(exchange);
    if (!state)
        return STAGE_NEXT;
    /* A backend might read another Authorization than the one that is checked. */
    if (!state->is_checking && http_head_repeats_kind(&message->head, FIELD_AUTHORIZATION))
        return exchange_reject(
            exchange, REJECTED_BAD_REQUEST,
            (struct http_fault){"the field is repeated", SLICE("Authorization")});

    for (; state->passed < state->count; state->passed++) {
        struct auth_check *check = &state->check;
        if (!state->is_checking)
            start_check(exchange, state);
        if (!check->is_done)
            return STAGE_WAIT;
        auth_check_finish(check);
        state->is_checking = false;
        if (check->refusal != NOT_ENDED)
            return auth_refuse(exchange, check);
        if (!note_identity(state, message->request.arena))
            return exchange_reject(
                exchange, REJECTED_AMBIGUOUS_PATH,
                (struct http_fault){.rule = "another reading of the path signs in another user"});
        edit_request(message, check);
        auth_edit_response(exchange, check);
    }
    message->request.identity = &state->identity;
    refcount_release(&state->generation->refs);
    state->generation = NULL;
    return STAGE_NEXT;
}

static void finish(struct exchange *exchange UNUSED, void *argument, struct log_entry *entry UNUSED)
{
    struct auth_state *state = argument;
    if (state->is_checking)
        auth_check_finish(&state->check);
    if (state->generation)
        refcount_release(&state->generation->refs);
}

const struct stage_kind auth_step = {
    .name = "auth",
    .compile = compile,
    .run = run,
    .finish = finish,
};
