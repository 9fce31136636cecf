#include "acme/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "acme/keys.h"
#include "base/file.h"
#include "base/hash.h"
#include "config/acme_format.h"

#define MAX_FILE_SIZE ((size_t)1 << 20)
#define MAX_NAME_IN_PATH 100
#define CERTIFICATE_SUFFIX ".pem"
#define PROGRESS_SUFFIX ".order"

struct path {
    char string[PATH_MAX];
};

/* A path that is too long comes out empty, and so names no file. */
static struct path path_in(const char *dir, const char *name)
{
    struct path path;
    if (snprintf(path.string, sizeof path.string, "%s/%s", dir, name) >= PATH_MAX)
        path.string[0] = '\0';
    return path;
}

/* The first name is for people. The hash tells lists and authorities apart. */
static struct path path_of(const struct acme_site *site, const char *suffix)
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%.*s-%016" PRIx64 "%s",
             (int)MIN(strcspn(site->id, ","), MAX_NAME_IN_PATH), site->id,
             hash_seeded(slice_of(site->id), acme_authority_of(site)), suffix);
    return path_in(site->dir, name);
}

static bool fail(struct text *error, const char *action, const char *path)
{
    bool is_forbidden = errno == EACCES || errno == EPERM || errno == EROFS;
    text_printf(error, "cannot %s %s: %s%s", action, path, strerror(errno),
                is_forbidden ? "; give the folder and its files to the daemon's user, or choose "
                               "another acme.dir"
                             : "");
    return false;
}

/* A missing file is read as empty. */
static bool read_file(const struct path *path, struct text *content, struct text *error)
{
    enum file_kind kind = file_kind_at(path->string, slice_of(ACME_HEADING));
    const char *fault = acme_kind_error(kind);
    if (fault) {
        text_printf(error, "%s %s", path->string, fault);
        return false;
    }
    return kind == FILE_MISSING ||
           (kind == FILE_OURS &&
            (file_read(path->string, MAX_FILE_SIZE, content) || errno == ENOENT)) ||
           fail(error, "read", path->string);
}

/* Frees the content. */
static bool write_file(const struct path *path, struct text *content, struct text *error)
{
    errno = ENOMEM;
    bool ok = (!content->failed && file_replace(path->string, text_slice(content))) ||
              fail(error, "write", path->string);
    text_free(content);
    return ok;
}

/* `is_marked` is set to whether the folder states its version yet. */
static bool check_version(const char *dir, bool *is_marked, struct text *error)
{
    struct path path = path_in(dir, ACME_VERSION_FILE);
    struct text content = {0};
    bool ok = read_file(&path, &content, error);
    *is_marked = content.length > 0;
    text_free(&content);
    return ok;
}

static bool mark_version(const char *dir, struct text *error)
{
    bool is_marked;
    if (!check_version(dir, &is_marked, error))
        return false;
    if (is_marked)
        return true;
    struct path path = path_in(dir, ACME_VERSION_FILE);
    struct text content = {0};
    text_add_string(&content, ACME_HEADING "\n");
    return write_file(&path, &content, error);
}

enum acme_lock_result acme_folder_lock(const char *dir, int *fd, struct text *error)
{
    bool is_marked;
    if (!check_version(dir, &is_marked, error) ||
        !(file_make_folders(dir, 0700) || fail(error, "create", dir)))
        return ACME_LOCK_FAILED;
    struct path path = path_in(dir, ACME_LOCK_FILE);
    int opened = open(path.string, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool is_locked = opened >= 0 && flock(opened, LOCK_EX | LOCK_NB) == 0;
    bool is_busy = !is_locked && errno == EWOULDBLOCK;
    if (!is_locked && !is_busy)
        fail(error, "lock", path.string);
    if (is_locked && mark_version(dir, error)) {
        *fd = opened;
        return ACME_LOCKED;
    }
    if (opened >= 0)
        close(opened);
    return is_busy ? ACME_LOCK_BUSY : ACME_LOCK_FAILED;
}

void acme_folder_unlock(int fd)
{
    (void)flock(fd, LOCK_UN); /* a child that is being spawned may share the descriptor */
    close(fd);
}

static bool read_certificate(const struct path *path, struct acme_certificate *certificate,
                             const char **damage, struct text *error)
{
    struct text content = {0};
    *certificate = (struct acme_certificate){0};
    bool ok = read_file(path, &content, error);
    *damage =
        ok && content.length > 0 ? acme_certificate_read(text_slice(&content), certificate) : NULL;
    text_free(&content);
    return ok;
}

bool acme_folder_read_certificate(const struct acme_site *site,
                                  struct acme_certificate *certificate, const char **damage,
                                  struct text *error)
{
    bool is_marked;
    struct path path = path_of(site, CERTIFICATE_SUFFIX);
    if (!check_version(site->dir, &is_marked, error) ||
        !read_certificate(&path, certificate, damage, error))
        return false;
    struct credential *credential = &certificate->credential;
    if (credential->leaf && !acme_credential_has_names(credential, site->id)) {
        credential_finish(credential);
        *damage = "is for other names";
    }
    return true;
}

/* Returns 0 for a certificate that is of no use. One from the site's own authority comes first,
 * since another may be a staging one. Then comes the one with most names, and then the newest. */
static uint64_t rank_stand_in(const struct acme_site *site,
                              const struct acme_certificate *certificate, time_t now)
{
    const struct credential *credential = &certificate->credential;
    if (!credential->leaf || credential_valid_until(credential) <= now)
        return 0;
    uint64_t names = acme_credential_count_names(credential, site->id);
    uint64_t is_own = certificate->authority == acme_authority_of(site);
    return names == 0 ? 0 : is_own << 63 | names << 48 | certificate->obtained_at / MILLISECOND;
}

bool acme_folder_find_stand_in(const struct acme_site *site, time_t now,
                               struct acme_certificate *certificate)
{
    DIR *folder = opendir(site->dir);
    if (!folder)
        return false;
    struct text ignored = {0};
    uint64_t best = 0;
    *certificate = (struct acme_certificate){0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *suffix = strrchr(entry->d_name, '.');
        struct path path = path_in(site->dir, entry->d_name);
        struct acme_certificate found;
        const char *damage;
        if (!suffix || strcmp(suffix, CERTIFICATE_SUFFIX) != 0 ||
            !read_certificate(&path, &found, &damage, &ignored))
            continue;
        uint64_t rank = rank_stand_in(site, &found, now);
        credential_finish(rank > best ? &certificate->credential : &found.credential);
        if (rank > best)
            *certificate = found;
        best = MAX(best, rank);
    }
    closedir(folder);
    text_free(&ignored);
    return best > 0;
}

bool acme_folder_read_progress(const struct acme_site *site, struct acme_progress *progress,
                               struct text *error)
{
    struct path path = path_of(site, PROGRESS_SUFFIX);
    struct text content = {0};
    bool ok = read_file(&path, &content, error);
    if (ok)
        acme_progress_read(text_slice(&content), progress);
    text_free(&content);
    return ok;
}

static EVP_PKEY *create_account_key(const struct acme_site *site, const struct path *path,
                                    struct text *error)
{
    struct text content = {0};
    EVP_PKEY *key = acme_key_create();
    text_printf(&content, ACME_HEADING "\ndirectory %s\n", site->directory);
    content.failed |= !key || !acme_key_write(key, &content);
    if (write_file(path, &content, error))
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

EVP_PKEY *acme_folder_account_key(const struct acme_site *site, struct text *error)
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "account-%016" PRIx64 ".key", acme_authority_of(site));
    struct path path = path_in(site->dir, name);
    struct text content = {0};
    EVP_PKEY *key = NULL;
    if (read_file(&path, &content, error)) {
        key = content.length > 0 ? acme_account_read(text_slice(&content))
                                 : create_account_key(site, &path, error);
        if (!key && content.length > 0)
            text_printf(error, "%s is damaged; restore it, or remove it to get a new account",
                        path.string);
    }
    text_free(&content);
    return key;
}

bool acme_folder_write_progress(const struct acme_site *site, const struct acme_progress *progress,
                                struct text *error)
{
    struct path path = path_of(site, PROGRESS_SUFFIX);
    struct text content = {0};
    acme_progress_write(progress, &content);
    return write_file(&path, &content, error);
}

bool acme_folder_write_certificate(const struct acme_site *site,
                                   const struct acme_certificate *certificate, struct text *error)
{
    struct path path = path_of(site, CERTIFICATE_SUFFIX);
    struct text content = {0};
    content.failed |= !acme_certificate_write(certificate, &content);
    if (!write_file(&path, &content, error))
        return false;
    path = path_of(site, PROGRESS_SUFFIX);
    (void)unlink(path.string); /* if the file stays, its key shows that its order is done */
    return true;
}
