/* Checks an `auth` entry of type basic, and words its challenge. */
#include "base/utf8.h"
#include "config/schema/schema.h"
#include "config/verify/verify.h"

#define MAX_REALM_LENGTH 200

void verify_basic_auth(struct reader *reader, struct config *config UNUSED,
                       struct auth_config *auth)
{
    if (!is_key_set(&auth->section, "file") &&
        !is_misspelt_in(&auth_section, auth->section.node, "file"))
        report_error(reader->problems, auth->section.node->position,
                     "this auth entry has no 'file'; name a file that htpasswd wrote");

    const char *name = auth->section.name ? auth->section.name : "";
    struct slice realm = slice_of(auth->basic.realm ? auth->basic.realm : name);
    if (auth->basic.realm && (realm.length > MAX_REALM_LENGTH || !utf8_is_printable(realm) ||
                              slice_length_before(realm, "\"\\") < realm.length))
        report_error(reader->problems, position_of(&auth->section, "realm"),
                     "a realm is one line of at most %d bytes, with no double quote or backslash",
                     MAX_REALM_LENGTH);
    auth->basic.challenge =
        ARENA_JOIN(reader->arena, SLICE("Basic realm=\""), realm, SLICE("\", charset=\"UTF-8\""));
}
