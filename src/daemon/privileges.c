#include "daemon/privileges.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "config/acme_format.h"
#include "config/state_format.h"
#include "shortlink/links_file.h"

/* The kernel lets only the owner of a port's sockets add more, which a reload or an upgrade may
 * need to do. */
static bool chown_socket(const struct binding *binding, const struct passwd *user)
{
    if (binding && address_is_unix(&binding->address))
        return lchown(binding->address.local.sun_path, user->pw_uid, user->pw_gid) == 0;
    for (unsigned socket_index = 0; binding && socket_index < binding->count; socket_index++) {
        if (fchown(binding->fds[socket_index], user->pw_uid, user->pw_gid) != 0)
            return false;
    }
    return true;
}

static bool chown_log(const struct change *change, const struct passwd *user)
{
    struct stat file;
    const struct log_target *target = change->log_target;
    if (!target || target->fd < 0 || strcmp(change->generation->config->access_log.path, "-") == 0)
        return true;
    /* Only an empty regular file is given away, never the target of a link that the user could have
     * planted. */
    return lstat(change->generation->config->access_log.path, &file) != 0 ||
           !S_ISREG(file.st_mode) || file.st_nlink > 1 || file.st_size > 0 ||
           fchown(target->fd, user->pw_uid, user->pw_gid) == 0;
}

/* Creates a folder for the user, who might not be allowed to. An existing folder keeps its
 * owner. */
static bool create_user_folder(const char *folder, const struct passwd *user)
{
    if (!folder || mkdir(folder, 0700) != 0)
        return true;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = fchown(fd, user->pw_uid, user->pw_gid) == 0;
    close(fd);
    return ok;
}

/* The default folder's parent may be missing too. The user must be able to pass through it,
 * whatever the umask. */
static bool create_acme_folder(const struct acme_config *acme, const struct passwd *user)
{
    if (!acme->is_used)
        return true;
    char parent[] = ACME_SYSTEM_DIR;
    if (strcmp(acme->dir, ACME_SYSTEM_DIR) == 0 && mkdir(dirname(parent), 0755) == 0 &&
        chmod(parent, 0755) != 0)
        return false;
    return create_user_folder(acme->dir, user);
}

static bool create_user_folders(const struct config *config, const struct passwd *user)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", config->state_file ? config->state_file : "");
    bool ok = !config->state_file || create_user_folder(dirname(path), user);
    ARRAY_EACH (cache, config->caches)
        ok = ok && create_user_folder(cache->dir, user);
    return ok && create_acme_folder(&config->acme, user);
}

/* Gives the user a file that is new, is empty or passes `is_ours`. Symbolic and hard links are
 * refused. */
static bool chown_file(const char *path, bool (*is_ours)(int fd), const struct passwd *user)
{
    int made = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    int fd = made >= 0 ? made : open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat file;
    bool ok = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1 &&
              (file.st_size == 0 || !is_ours || is_ours(fd)) &&
              fchown(fd, user->pw_uid, user->pw_gid) == 0;
    close(fd);
    return ok;
}

/* Failures are ignored here. They are reported, with advice, when the user opens the table. */
static void chown_link_files(const struct config *config, const struct passwd *user)
{
    ARRAY_EACH (links, config->links) {
        char journal[PATH_MAX];
        int length = snprintf(journal, sizeof journal, "%s" LINKS_JOURNAL_SUFFIX, links->file);
        if (length < PATH_MAX && chown_file(links->file, links_file_has_signature, user))
            chown_file(journal, NULL, user);
    }
}

/* The user must read the state file before replacing it, and root may have written it. */
static void chown_state_file(const char *path, const struct passwd *user)
{
    if (path && access(path, F_OK) == 0)
        chown_file(path, state_file_has_signature, user);
}

/* Returns a descriptor, or -1 unless the ACME client could have written the file as root or as
 * the user. */
static int open_acme_file(DIR *folder, const char *name, const struct passwd *user,
                          struct stat *file)
{
    int fd = openat(dirfd(folder), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, file) == 0 && S_ISREG(file->st_mode) && file->st_nlink == 1 &&
                   (file->st_uid == 0 || file->st_uid == user->pw_uid) &&
                   (file->st_size > 0 ? file_kind_of_open(fd, slice_of(ACME_HEADING)) == FILE_OURS
                                      : strcmp(name, ACME_LOCK_FILE) == 0)))
        return fd;
    close(fd);
    return -1;
}

/* The daemon may have run as root before. The folder itself is given away only if it holds ACME's
 * files and nothing else. The client reports whatever it then cannot read or write. */
static void chown_acme_files(const char *dir, const struct passwd *user)
{
    int folder_fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = folder_fd < 0 ? NULL : fdopendir(folder_fd);
    if (!folder) {
        if (folder_fd >= 0)
            close(folder_fd);
        return;
    }
    bool has_version = false;
    bool has_others = false;
    bool has_roots = false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct stat file;
        int fd = open_acme_file(folder, entry->d_name, user, &file);
        has_roots |= fd >= 0 && file.st_uid == 0;
        has_others |= fd < 0 || fchown(fd, user->pw_uid, user->pw_gid) != 0;
        has_version |= strcmp(entry->d_name, ACME_VERSION_FILE) == 0;
        if (fd >= 0)
            close(fd);
    }
    if (has_version && !has_others && fchown(folder_fd, user->pw_uid, user->pw_gid) != 0)
        log_warning("cannot give %s to the user %s: %s", dir, user->pw_name, strerror(errno));
    if (has_roots)
        log_warning("gave root's keys in %s to the user %s; a daemon that must keep its keys apart "
                    "needs an acme.dir of its own",
                    dir, user->pw_name);
    closedir(folder);
}

bool privileges_drop(struct daemon *daemon, const struct change *change, struct text *errors)
{
    const char *name = change->generation->config->user;
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (!name || (user && user->pw_uid == geteuid()))
        return true;
    errno = user ? EPERM : ENOENT;
    bool ok = user && geteuid() == 0 && chown_socket(daemon->socket.binding, user) &&
              chown_socket(daemon->shared_socket.binding, user) && chown_log(change, user) &&
              create_user_folders(change->generation->config, user);
    ARRAY_EACH (bound, change->sockets)
        ok = ok && chown_socket(bound->port->binding, user);
    if (ok) {
        chown_link_files(change->generation->config, user);
        chown_state_file(change->generation->config->state_file, user);
        if (change->generation->config->acme.is_used)
            chown_acme_files(change->generation->config->acme.dir, user);
    }
    if (ok && initgroups(user->pw_name, user->pw_gid) == 0 && setgid(user->pw_gid) == 0 &&
        setuid(user->pw_uid) == 0)
        return true;
    text_printf(errors,
                "cannot become the user %s: %s; start as root or as that user, or remove 'user'\n",
                name, strerror(errno));
    return false;
}
