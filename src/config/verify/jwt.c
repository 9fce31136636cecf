/* Checks an `auth` entry of type jwt. */
#include "config/schema/schema.h"
#include "config/verify/url_pool.h"
#include "config/verify/verify.h"

/* A provider often signs tokens for all of its customers with the same keys, and names the
 * application in each token. */
static void warn_of_missing_checks(struct reader *reader, const struct auth_config *auth)
{
    static const struct {
        const char *key;
        const char *effect;
    } checks[] = {{"issuer", "a token from any issuer that shares these keys is accepted here"},
                  {"audience", "a token with an aud claim, as most have, is refused here"}};
    for (size_t i = 0; i < LENGTH_OF(checks) && !reader->problems->has_error; i++) {
        if (!is_key_set(&auth->section, checks[i].key))
            report_warning(reader->problems, position_of(&auth->section, "jwks"), "%s; add '%s'",
                           checks[i].effect, checks[i].key);
    }
}

static void hide_from_logs(struct reader *reader, parameter_names *hidden, const char *cookie)
{
    parameter_names longer;
    if (name_is_among(slice_of(cookie), *hidden) ||
        !ARENA_ARRAY(reader->arena, longer, hidden->count + 1))
        return;
    ARRAY_EACH (name, *hidden)
        longer.items[longer.count++] = *name;
    longer.items[longer.count++] = cookie;
    *hidden = longer;
}

void verify_jwt_auth(struct reader *reader, struct config *config, struct auth_config *auth)
{
    const struct section *section = &auth->section;
    if (auth->jwt.cookie)
        hide_from_logs(reader, &config->access_log.hide, auth->jwt.cookie);
    if (is_key_set(section, "jwks")) {
        refuse_if_set(reader, section, "key", "and jwks both give the keys; remove one of them");
        warn_of_missing_checks(reader, auth);
        struct slice name =
            ARENA_JOIN(reader->arena, SLICE("auth."), slice_of(section->name ? section->name : ""),
                       SLICE(".jwks"));
        add_url_pool(reader, config, name.data, &auth->jwt.jwks, &auth->jwt.ca);
    } else if (is_key_set(section, "key")) {
        refuse_if_set(reader, section, "ca", "is for jwks; remove it");
        refuse_if_set(reader, section, "refresh",
                      "is for jwks, and a key file is read whenever it changes; remove it");
    } else if (!is_misspelt_in(&auth_section, section->node, "jwks") &&
               !is_misspelt_in(&auth_section, section->node, "key")) {
        report_error(reader->problems, section->node->position,
                     "this auth entry has no keys; add 'jwks' with a URL, or 'key' with a file");
    }
}
