/* A route with a name of its own is known by that name. Any other is named after its position,
 * which a reload may give to another route, so it is known by its `match`. */
#include "daemon/runtime/route_states.h"

#include "base/hash.h"
#include "config/schema/schema.h"

/* The name without that of the outer route. */
static const char *own_name(const struct route_config *route)
{
    return route->section.name + (route->outer ? strlen(route->outer->section.name) + 1 : 0);
}

/* Whether the name has the form of a default one, such as 3 or conf.d/shop.yaml#3. */
static bool is_position(const char *name)
{
    const char *mark = strrchr(name, '#');
    const char *number = mark ? mark + 1 : name;
    return number[0] != '\0' && number[strspn(number, "0123456789")] == '\0';
}

/* Keys that are not set add nothing, so the hash is the same in a version that has more keys. */
static uint64_t hash_match(const struct match_config *match, struct text *scratch)
{
    uint64_t hash = 0;
    ARRAY_EACH (setting, match_section) {
        const char *field = (const char *)match + setting->offset;
        struct any_array values = {(char *)field, 1};
        if (setting->shape == SHAPE_LIST)
            values = *(const struct any_array *)field;
        for (size_t i = 0; i < values.count; i++) {
            text_truncate(scratch, 0);
            setting->type->write(setting, values.items + i * setting->type->size, scratch);
            if (scratch->length > 0) /* a sum, since the order of a list has no meaning */
                hash += hash_seeded(text_slice(scratch), hash_bytes(slice_of(setting->name)));
        }
    }
    return hash;
}

/* No name has a tab, so tabs separate the parts of an identity. */
static void write_identity(const struct route *route, struct text *out, struct text *scratch)
{
    const char *name = own_name(route->config);
    text_truncate(out, 0);
    if (route->config->outer) {
        text_add_string(out, route_parent(route)->state->record.name);
        text_add_string(out, "\t\t");
    }
    if (is_position(name)) {
        text_add_string(out, "\t");
        text_add_number(out, hash_match(&route->config->match, scratch), 16, 0);
    } else {
        text_add_string(out, name);
    }
}

static bool attach(struct route *route, struct text *identity, struct text *scratch)
{
    struct listener *listener = route->frontend->listener;
    write_identity(route, identity, scratch);
    const struct route_state *twin = table_get(&listener->routes.by_name, text_slice(identity));
    if (twin && twin->built_in == listener->builds) /* an earlier route has the same match */
        text_printf(identity, "\t%s", route->config->section.name);
    if (identity->failed || scratch->failed)
        return false;
    route->state = route_state_find(listener, text_string(identity));
    if (route->state)
        route->state->built_in = listener->builds;
    return route->state != NULL;
}

bool route_states_attach(struct frontend *frontend)
{
    struct text identity = {0};
    struct text scratch = {0};
    frontend->listener->builds++;
    frontend->default_route.state = route_state_hold(frontend->listener->no_route);
    bool ok = true;
    /* Outer routes go first, since each is a part of the identities of its inner routes. */
    for (int is_inner = 0; is_inner <= 1; is_inner++) {
        for (size_t i = 0; ok && i < frontend->config->routes.count; i++) {
            if ((frontend->routes[i].config->outer != NULL) == is_inner)
                ok = attach(&frontend->routes[i], &identity, &scratch);
        }
    }
    text_free(&identity);
    text_free(&scratch);
    return ok;
}

void route_states_detach(struct frontend *frontend)
{
    route_state_release(frontend->default_route.state);
    for (size_t i = 0; frontend->routes && i < frontend->config->routes.count; i++)
        route_state_release(frontend->routes[i].state);
    if (frontend->listener)
        registry_sweep(&frontend->listener->routes);
}
