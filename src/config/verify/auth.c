/* Checks the entries under `auth`. */
#include "config/schema/schema.h"
#include "config/verify/verify.h"

#define PART(field) offsetof(struct auth_config, field), sizeof((struct auth_config *)NULL)->field

static void verify_forward_auth(struct reader *reader, struct config *config UNUSED,
                                struct auth_config *auth)
{
    if (!is_key_set(&auth->section, "pool") &&
        !is_misspelt_in(&auth_section, auth->section.node, "pool"))
        report_error(reader->problems, auth->section.node->position,
                     "this auth entry has no 'pool'; name the pool of the service to ask");
    /* These are what oauth2-proxy, Authelia, authentik and traefik-forward-auth send. */
    static struct slice usual[] = {SLICE("X-Auth-Request-User"), SLICE("Remote-User"),
                                   SLICE("X-Authentik-Username"), SLICE("X-Forwarded-User"),
                                   SLICE("X-User")};
    if (auth->forward.user_header.count == 0)
        auth->forward.user_header = (slice_list){usual, LENGTH_OF(usual)};
    if (template_uses(auth->forward.sign_in, AUTH_VALUES))
        report_error(reader->problems, position_of(&auth->section, "sign_in"),
                     "sign_in is for clients who have not signed in, so it has no user to name");
    const unsigned own_kinds = HOP_BY_HOP_KINDS | KIND(FIELD_HOST) | KIND(FIELD_CONTENT_LENGTH) |
                               KIND(FIELD_EXPECT) | KIND(FIELD_EVENKEEL);
    ARRAY_EACH (name, auth->forward.copy_headers) {
        if (KIND(http_field_kind_of(*name)) & own_kinds)
            report_error(reader->problems, position_of(&auth->section, "copy_headers"),
                         "%.*s cannot be copied, since evenkeel sets it itself; remove it",
                         SLICE_ARGS(*name));
    }
}

/* The part of struct auth_config that each type's settings fill. */
static const struct {
    const char *name;
    size_t offset;
    size_t size;
    void (*verify)(struct reader *, struct config *, struct auth_config *);
} types[] = {
    [AUTH_BASIC] = {"basic", PART(basic), verify_basic_auth},
    [AUTH_FORWARD] = {"forward", PART(forward), verify_forward_auth},
    [AUTH_JWT] = {"jwt", PART(jwt), verify_jwt_auth},
};

static void refuse_keys_of_other_types(struct reader *reader, const struct auth_config *auth)
{
    ARRAY_EACH (setting, auth_section) {
        for (size_t i = 0; i < LENGTH_OF(types); i++) {
            if (i != auth->type && setting->offset - types[i].offset < types[i].size &&
                is_key_set(&auth->section, setting->name))
                report_error(reader->problems, position_of(&auth->section, setting->name),
                             "%s belongs to 'type: %s', and this is %s; remove it", setting->name,
                             types[i].name, types[auth->type].name);
        }
    }
}

static void refuse_reserved_name(struct reader *reader, const struct auth_config *auth)
{
    static const char *const reserved[] = {"none", "api_key", "inherit"};
    for (size_t i = 0; auth->section.name && i < LENGTH_OF(reserved); i++) {
        if (strcmp(auth->section.name, reserved[i]) == 0)
            report_error(reader->problems, auth->section.node->position,
                         "'auth: %s' has a meaning of its own; give this entry another name",
                         reserved[i]);
    }
}

/* The names that clients use for purposes of their own are replaced only where a route sets them.
 */
static void add_identity_header(struct config *config, struct slice name, struct arena *arena)
{
    const unsigned kinds = KIND(FIELD_OTHER) | KIND(FIELD_FORWARDED_OTHER);
    slice_list *names = &config->identity_headers;
    if (!(KIND(http_field_kind_of(name)) & kinds) || slice_is_any_case(name, "X-API-Key") ||
        slice_is_any_case(name, "User-Agent"))
        return;
    ARRAY_EACH (each, *names) {
        if (http_name_matches(*each, name))
            return;
    }
    slice_list longer;
    if (!ARENA_ARRAY(arena, longer, names->count + 1))
        return;
    ARRAY_EACH (each, *names)
        longer.items[longer.count++] = *each;
    longer.items[longer.count++] = name;
    *names = longer;
}

static void add_edited_headers(struct config *config, const struct header_edits *edits,
                               struct arena *arena)
{
    const header_edit_list *lists[] = {&edits->set, &edits->add};
    for (size_t i = 0; i < LENGTH_OF(lists); i++) {
        ARRAY_EACH (edit, *lists[i]) {
            if (template_uses(edit->template, AUTH_VALUES))
                add_identity_header(config, edit->name, arena);
        }
    }
}

/* An open route or listener may lead to the same backends, so these go for the whole file. */
static void find_identity_headers(struct config *config, struct arena *arena)
{
    /* An application that is written for a service reads these, even if only some are copied. */
    static const char *const usual[] = {"X-Auth-Request-*", "X-Authentik-*", "Remote-Groups",
                                        "Remote-Email", "Remote-Name"};
    ARRAY_EACH (auth, config->auth) {
        for (size_t i = 0; auth->type == AUTH_FORWARD && i < LENGTH_OF(usual); i++)
            add_identity_header(config, slice_of(usual[i]), arena);
        ARRAY_EACH (name, auth->forward.user_header)
            add_identity_header(config, *name, arena);
        ARRAY_EACH (name, auth->forward.copy_headers)
            add_identity_header(config, *name, arena);
    }
    ARRAY_EACH (listener, config->listeners) {
        add_edited_headers(config, &listener->http.request_headers, arena);
        ARRAY_EACH (route, listener->routes)
            add_edited_headers(config, &route->http.request_headers, arena);
    }
}

void verify_auth(struct reader *reader, struct config *config)
{
    ARRAY_EACH (auth, config->auth) {
        refuse_reserved_name(reader, auth);
        const struct node *type = node_get(auth->section.node, "type");
        if (!type || strcmp(type->text, types[auth->type].name) != 0)
            continue; /* that has been reported */
        if (!is_key_set(&auth->section, "pass_authorization"))
            auth->passes_authorization = auth->type != AUTH_BASIC;
        refuse_keys_of_other_types(reader, auth);
        types[auth->type].verify(reader, config, auth);
    }
    find_identity_headers(config, reader->arena);
}
