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
}
