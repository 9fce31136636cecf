#include "auth/authenticators.h"

const struct auth_kind *auth_kind_of(const struct auth_config *config)
{
    static const struct auth_kind *const kinds[] = {
        [AUTH_BASIC] = &basic_auth,
        [AUTH_FORWARD] = &forward_auth,
        [AUTH_JWT] = &jwt_auth,
    };
    return kinds[config->type];
}

struct auth_state {
    struct record record;
    const struct auth_kind *kind;
    void *data;
    bool is_active;
};

struct state_request {
    const struct auth_kind *kind;
    unsigned workers;
};

static bool create_state(struct record *record, void *context)
{
    const struct state_request *request = context;
    struct auth_state *state = (struct auth_state *)record;
    state->kind = request->kind;
    state->data = state->kind->create_state(request->workers);
    return state->data != NULL;
}

static void free_state(struct record *record)
{
    struct auth_state *state = (struct auth_state *)record;
    if (state->data)
        state->kind->free_state(state->data);
}

void auth_states_init(struct registry *states)
{
    registry_init(states, sizeof(struct auth_state), free_state);
}

/* The name includes the type, so an entry whose type changes gets a new state. */
static void *hold_state(const struct auth_config *config, struct registry *states, unsigned workers,
                        struct arena *arena)
{
    char type = (char)('0' + config->type);
    const char *name = ARENA_JOIN(arena, {&type, 1}, slice_of(config->section.name)).data;
    struct state_request request = {auth_kind_of(config), workers};
    struct auth_state *state =
        arena->failed ? NULL : registry_hold(states, name, create_state, &request);
    if (!state)
        return NULL;
    record_hold_in(&state->record, arena);
    record_release(&state->record);
    return state->data;
}

bool authenticators_build(authenticator_list *list, const struct config *config,
                          const struct auth_builder *builder, struct record *generation,
                          struct registry *states, unsigned workers)
{
    if (!ARENA_ARRAY(builder->arena, *list, config->auth.count))
        return false;
    ARRAY_EACH (entry, config->auth) {
        const struct auth_kind *kind = auth_kind_of(entry);
        struct authenticator *authenticator = &list->items[list->count++];
        *authenticator = (struct authenticator){kind, entry, .generation = generation};
        if (kind->create_state)
            authenticator->state = hold_state(entry, states, workers, builder->arena);
        if ((kind->create_state && !authenticator->state) || builder->arena->failed ||
            (kind->build && !kind->build(authenticator, builder)))
            return false;
    }
    return true;
}

static bool uses_state(const authenticator_list *list, const struct auth_state *state)
{
    ARRAY_EACH (authenticator, *list) {
        if (authenticator->state == state->data)
            return true;
    }
    return false;
}

void authenticators_activate(const authenticator_list *list, struct registry *states,
                             struct loop *control, struct upstream_context *worker)
{
    LIST_EACH (node, &states->records) {
        struct auth_state *state = RECORD_AT(node, struct auth_state);
        bool is_used = uses_state(list, state);
        if (state->is_active && !is_used && state->kind->deactivate)
            state->kind->deactivate(state->data);
        state->is_active = is_used;
    }
    ARRAY_EACH (authenticator, *list) {
        if (authenticator->kind->activate)
            authenticator->kind->activate(authenticator, control, worker);
    }
}
