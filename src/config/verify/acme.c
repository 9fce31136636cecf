/* Checks the acme section, and the listeners that ask for its certificates. */
#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config/acme_format.h"
#include "config/values/values.h"
#include "config/verify/url_pool.h"
#include "config/verify/verify.h"

/* The address goes into a mailto: URL as it is, which may hold only one (RFC 8555, 7.3). */
static bool is_plain_email(const char *email)
{
    for (const char *c = email; *c; c++) {
        if (!isgraph((unsigned char)*c) || is_one_of(*c, ",;:?%<>\"#"))
            return false;
    }
    const char *at = strchr(email, '@');
    return at && at > email && at[1] && !strchr(at + 1, '@');
}

/* The value of a variable that names an absolute path, or NULL. */
static const char *path_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

/* With `user`, the answer must be the same before and after the daemon becomes that user. */
static const char *default_dir(struct arena *arena, const struct config *config)
{
    const char *of_service = path_variable("STATE_DIRECTORY"); /* systemd's, a list with colons */
    const char *of_user = path_variable("XDG_STATE_HOME");
    const char *home = path_variable("HOME");
    char parent[] = ACME_SYSTEM_DIR;
    if (of_service)
        return ARENA_JOIN(arena, {of_service, strcspn(of_service, ":")}, SLICE("/acme")).data;
    if (config->user || geteuid() == 0 || access(dirname(parent), W_OK) == 0 || !(of_user || home))
        return ACME_SYSTEM_DIR;
    if (of_user)
        return ARENA_JOIN(arena, slice_of(of_user), SLICE("/evenkeel/acme")).data;
    return ARENA_JOIN(arena, slice_of(home), SLICE("/.local/state/evenkeel/acme")).data;
}

/* Whether the folder can be written, or else created with its parents. On false, errno says why. */
static bool looks_creatable(const char *dir)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", dir);
    for (char *each = path; access(each, W_OK | X_OK) != 0; each = dirname(each)) {
        if (errno != ENOENT || strcmp(each, "/") == 0)
            return false;
    }
    return true;
}

/* A default that cannot be written is only a warning, since the user may just be checking the
 * configuration of a service. */
static void check_folder(struct reader *reader, const struct acme_config *acme)
{
    struct position position = position_of(&acme->section, "dir");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" ACME_VERSION_FILE, acme->dir);
    const char *fault = acme_kind_error(file_kind_at(path, slice_of(ACME_HEADING)));
    if (fault)
        report_error(reader->problems, position, "%s %s", path, fault);
    else if (!is_key_set(&acme->section, "dir") && !looks_creatable(acme->dir))
        report_warning(reader->problems, position,
                       "%s cannot be written (%s), so no certificate can be ordered; set acme.dir "
                       "to a folder that the daemon's user can write to",
                       acme->dir, strerror(errno));
}

/* `files` serves nothing under a name that starts with a dot. */
static bool is_served_from(struct reader *reader, const char *root, const char *dir)
{
    const char *outer = folder_identity(reader, root);
    if (!outer || !dir || !slice_starts_with(slice_of(dir), outer))
        return false;
    const char *rest = dir + (strcmp(outer, "/") == 0 ? 0 : strlen(outer));
    return (*rest == '\0' || *rest == '/') && !strstr(rest, "/.");
}

static void refuse_served_folder(struct reader *reader, const struct config *config)
{
    const char *dir = folder_identity(reader, config->acme.dir);
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (route, listener->routes) {
            ARRAY_EACH (root, route->files.roots) {
                if (*root && is_served_from(reader, *root, dir))
                    report_error(
                        reader->problems, position_of(&route->section, "files"),
                        "this would serve the private keys in %s; set acme.dir to a folder "
                        "outside the root",
                        config->acme.dir);
            }
        }
    }
}

void verify_acme(struct reader *reader, struct config *config)
{
    struct acme_config *acme = &config->acme;
    if (acme->email && !is_plain_email(acme->email))
        report_error(reader->problems, position_of(&acme->section, "email"),
                     "email is not one plain address; write one such as ops@example.com");
    ARRAY_EACH (listener, config->listeners) {
        if (!listener->tls.acme_id)
            continue;
        acme->is_used = true;
        if (!acme->agree_to_terms)
            report_error(reader->problems, position_of(&listener->tls.section, "acme"),
                         "acme orders certificates from an authority, which needs you to agree to "
                         "its terms; read them, then add 'acme: {agree_to_terms: true}' at the top "
                         "level");
    }
    if (!acme->is_used || !acme->agree_to_terms)
        return;
    if (!is_key_set(&acme->section, "dir"))
        acme->dir = default_dir(reader->arena, config);
    if (reader->purpose != CONFIG_TO_SERVE || reader->arena->failed)
        return;
    if (acme->dir) {
        check_folder(reader, acme);
        refuse_served_folder(reader, config);
    }
    add_url_pool(reader, config, "acme.directory", &acme->directory, &acme->ca);
}
