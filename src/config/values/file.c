/* The value types for files and directories, and for the user who must be able to use them. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/file_glob.h"
#include "base/file_stamp.h"
#include "base/hash.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "config/links_format.h"
#include "config/state_format.h"
#include "config/values/pem.h"
#include "config/values/values.h"

#define MAX_ERROR_PAGE_MIB 1
#define MAX_PEM_MIB 4
#define MAX_CRL_MIB 32
#define PEM_BEGIN "-----BEGIN "

const char *resolve_path(struct reader *reader, const struct node *node)
{
    struct slice folder =
        node->text[0] == '/' ? slice_of("") : source_folder(node->position.source);
    return ARENA_JOIN(reader->arena, folder, slice_of(node->text)).data;
}

static const char *content_type_for(const char *path)
{
    static const char *const types[][2] = {
        {".txt", "text/plain; charset=utf-8"},
        {".json", "application/json"},
        {".xml", "application/xml"},
    };
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < LENGTH_OF(types); i++) {
        if (strcasecmp(extension, types[i][0]) == 0)
            return types[i][1];
    }
    return "text/html; charset=utf-8";
}

bool read_named_file(struct reader *reader, const struct node *node, const char *path,
                     unsigned max_mib, struct text *content)
{
    if (reader->purpose != CONFIG_TO_SERVE)
        return false;
    if (file_read(path, (size_t)max_mib << 20, content))
        return true;
    if (errno == EFBIG)
        report_error(reader->problems, node->position, "%s is over %u MiB; use a smaller file",
                     path, max_mib);
    else
        report_error(reader->problems, node->position, "cannot read %s: %s; %s", path,
                     strerror(errno),
                     errno == EACCES ? "let the daemon's user read it"
                                     : "a relative path starts at this file's folder");
    return false;
}

/* HTML, text and JSON are sent as UTF-8. XML states its own encoding, so it is sent as it is. */
static void decode_page(struct reader *reader, const struct node *node,
                        const struct error_page *page, struct text *content)
{
    if (strcmp(page->content_type, "application/xml") == 0)
        return;
    const char *fault = text_file_decode(content);
    if (fault)
        report_error(reader->problems, node->position, "cannot read %s: %s", page->path, fault);
    else if (!utf8_is_valid(text_slice(content)))
        report_warning(
            reader->problems, node->position,
            "%s is not UTF-8, so clients will show some letters wrongly; save it as UTF-8",
            page->path);
}

static void read_error_page(struct reader *reader, const struct node_child *pair, void *item)
{
    static const struct setting status = {.name = "error_pages", .min = 400, .max = 599};
    struct error_page *page = item;
    count_type.read(reader, &status, pair->key, &page->status);
    if (!check_text_value(reader, pair))
        return;
    page->path = resolve_path(reader, pair->value);
    page->content_type = content_type_for(page->path);
    struct text content = {0};
    if (read_named_file(reader, pair->value, page->path, MAX_ERROR_PAGE_MIB, &content)) {
        decode_page(reader, pair->value, page, &content);
        page->body = ARENA_JOIN(reader->arena, text_slice(&content));
    }
    text_free(&content);
}

static void read_error_pages(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct error_page), read_error_page);
}

/* Includes a checksum, so that a reload's diff shows a page whose content changed. */
static void write_error_pages(const struct setting *setting UNUSED, const void *value,
                              struct text *out)
{
    const error_page_list *pages = value;
    ARRAY_EACH (page, *pages)
        text_printf(out, "%s%u %s #%04" PRIx16, page > pages->items ? ", " : "", page->status,
                    page->path, (uint16_t)hash_bytes(page->body));
}

const struct value_type error_pages_type = {sizeof(error_page_list), "{503: maintenance.html}",
                                            true, read_error_pages, write_error_pages};

/* Rewrites PEM text so that OpenSSL reads every block. OpenSSL skips a block whose first line is
 * indented, ends in a lone CR or is joined to the previous block, and so could lose part of a
 * chain. OpenSSL also takes an empty line for the end of a block's headers, so an empty line is
 * kept only after a header. */
static void normalise_pem(struct slice rest, struct text *out)
{
    for (bool follows_header = false; rest.length > 0;) {
        struct slice line = text_file_trim(text_file_take_line(&rest));
        const char *begin = memmem(line.data, line.length, PEM_BEGIN, strlen(PEM_BEGIN));
        if (begin && slice_starts_with(line, "-----END ")) {
            text_add(out, text_file_trim(slice_between(line.data, begin)));
            text_add_string(out, "\n");
            line = slice_from(line, begin - line.data);
        }
        text_add(out, line);
        text_add_string(out, line.length > 0 || follows_header ? "\n" : "");
        follows_header = memchr(line.data, ':', line.length) != NULL;
    }
}

static struct pem_file read_pem_or_der(struct reader *reader, const struct node *node,
                                       const char *path, bool is_crl)
{
    struct pem_file file = {path, .node = node, .stamp = file_stamp(path)};
    struct text content = {0};
    if (read_named_file(reader, node, path, is_crl ? MAX_CRL_MIB : MAX_PEM_MIB, &content)) {
        struct text normalised = {0};
        /* A file that cannot be converted is reported later as holding no PEM. */
        if (is_crl && is_der(text_slice(&content)))
            text_add(&normalised, text_slice(&content));
        else if (!text_file_convert(&content))
            normalise_pem(text_slice(&content), &normalised);
        file.content = ARENA_JOIN(reader->arena, text_slice(&normalised));
        reader->arena->failed |= content.failed || normalised.failed;
        text_free(&normalised);
    }
    text_free(&content);
    return file;
}

struct pem_file pem_file_read(struct reader *reader, const struct node *node, const char *path)
{
    return read_pem_or_der(reader, node, path, false);
}

struct pem_file crl_file_read(struct reader *reader, const struct node *node, const char *path)
{
    return read_pem_or_der(reader, node, path, true);
}

static void read_crl_file(struct reader *reader, const struct setting *setting UNUSED,
                          const struct node *node, void *value)
{
    *(struct pem_file *)value = crl_file_read(reader, node, resolve_path(reader, node));
}

static void read_pem_file(struct reader *reader, const struct setting *setting UNUSED,
                          const struct node *node, void *value)
{
    *(struct pem_file *)value = pem_file_read(reader, node, resolve_path(reader, node));
}

/* A file whose own name has a glob's characters is still just that file. */
static void read_pem_search(struct reader *reader, const struct setting *setting,
                            const struct node *node, void *value)
{
    const char *path = resolve_path(reader, node);
    struct stat found;
    bool is_search = stat(path, &found) == 0 ? S_ISDIR(found.st_mode) : is_glob(node->text);
    if (node->text[0] == '\0')
        reject_value(reader, setting, node, "is empty; name a file, a folder or a glob");
    else if (is_search)
        *(struct pem_file *)value = (struct pem_file){
            path, .node = node, .is_search = true,
            .folder_length = strlen(path) - MIN(strlen(path), strlen(node->text))};
    else
        read_pem_file(reader, setting, node, value);
}

/* Includes a checksum, so that a reload's diff shows a renewed certificate. */
static void write_pem_file(const struct setting *setting UNUSED, const void *value,
                           struct text *out)
{
    const struct pem_file *file = value;
    if (file->path)
        text_printf(out, "%s #%06" PRIx64, file->path, hash_bytes(file->content) >> 40);
}

const struct value_type pem_file_type = {sizeof(struct pem_file), "site.pem", false, read_pem_file,
                                         write_pem_file};

const struct value_type crl_file_type = {sizeof(struct pem_file), "revoked.pem", false,
                                         read_crl_file, write_pem_file};

const struct value_type pem_search_type = {sizeof(struct pem_file), "site.pem", false,
                                           read_pem_search, write_pem_file};

/* Whether the file could be appended to. Creates nothing. On false, errno says why. */
static bool looks_writable(const char *path)
{
    struct stat found;
    if (stat(path, &found) == 0) {
        errno = EISDIR;
        return !S_ISDIR(found.st_mode) && access(path, W_OK) == 0;
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    return errno == ENOENT && access(dirname(folder), W_OK | X_OK) == 0;
}

static void reject_unwritable(struct reader *reader, const struct setting *setting,
                              const struct node *node)
{
    reject_value(reader, setting, node,
                 "cannot be written (%s); choose a file in a folder that this user can write to",
                 strerror(errno));
}

/* Describes a file that log lines would corrupt, such as "a database". NULL for any other file. */
static const char *non_log_file_kind(const char *path)
{
    static const char *const kinds[][2] = {
        {SQLITE_FILE_MAGIC, "a database"},
        {STATE_HEADING " ", "a state file"},
        {PEM_BEGIN, "a certificate or a key"},
        {"\x1f\x8b", "compressed"},
        {"\177ELF", "a program"},
    };
    struct stat file;
    if (stat(path, &file) != 0)
        return NULL;
    if (S_ISBLK(file.st_mode))
        return "a disk";
    char start[16];
    ssize_t length = S_ISREG(file.st_mode) ? file_read_start(path, start, sizeof start) : 0;
    for (size_t i = 0; length > 0 && i < LENGTH_OF(kinds); i++) {
        if (slice_starts_with((struct slice){start, length}, kinds[i][0]))
            return kinds[i][1];
    }
    return NULL;
}

static void read_log_path(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    bool is_stdout = strcmp(node->text, "-") == 0;
    const char *path = is_stdout ? "-" : resolve_path(reader, node);
    bool is_opened = !is_stdout && reader->purpose == CONFIG_TO_SERVE;
    const char *kind = is_opened ? non_log_file_kind(path) : NULL;
    if (node->text[0] == '\0' || strcmp(node->text, "off") == 0)
        reject_value(reader, setting, node, "is not a file; for no log, remove access_log");
    else if (kind)
        reject_value(reader, setting, node, "is %s, not a log; name another path", kind);
    else if (is_opened && !looks_writable(path))
        reject_unwritable(reader, setting, node);
    else
        *(const char **)value = path;
}

const struct value_type log_path_type = {sizeof(char *), "access.log", false, read_log_path,
                                         write_string};

/* An unreadable state file is an error, unless the user cannot write to its directory either. Such
 * a user cannot replace the file and is most often just checking a service's configuration, so gets
 * only a warning. */
static void read_state_path(struct reader *reader, const struct setting *setting,
                            const struct node *node, void *value)
{
    const char *path = resolve_path(reader, node);
    enum file_kind kind =
        node->text[0] == '\0' || means_no(node->text) ? FILE_NOT_REGULAR : state_kind_at(path);
    bool is_to_serve = reader->purpose == CONFIG_TO_SERVE;
    char target[PATH_MAX];
    if (is_to_serve && kind != FILE_NOT_REGULAR &&
        (!file_follow_symlinks(path, target) || access(dirname(target), W_OK | X_OK) != 0) &&
        errno != ENOENT) {
        report_warning(reader->problems, node->position,
                       "the folder of %s cannot be written (%s); let the daemon's user write to it",
                       path, strerror(errno));
        kind = kind == FILE_UNREADABLE ? FILE_MISSING : kind;
    }
    const char *reason = state_kind_error(kind);
    if (reason && (is_to_serve || kind == FILE_NOT_REGULAR))
        reject_value(reader, setting, node, "%s", reason);
    else
        *(const char **)value = path;
}

const struct value_type state_path_type = {sizeof(char *), "evenkeel.state", false, read_state_path,
                                           write_string};

/* The daemon creates a missing directory when it starts, but does not create the parents. */
static void read_folder(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    const char *path = resolve_path(reader, node);
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    struct stat found;
    bool exists = stat(path, &found) == 0;
    if (node->text[0] == '\0' || means_no(node->text) || (exists && !S_ISDIR(found.st_mode)))
        reject_value(reader, setting, node, "is not a folder; name one, or remove %s",
                     setting->name);
    else if (reader->purpose == CONFIG_TO_SERVE &&
             access(exists ? path : dirname(parent), W_OK | X_OK) != 0)
        reject_value(reader, setting, node,
                     "cannot be written (%s); create it, and let the daemon's user write to it",
                     strerror(errno));
    else
        *(const char **)value = path;
}

const struct value_type folder_type = {sizeof(char *), "cache", false, read_folder, write_string};

/* Resolves the symlinks in the directory of `path`. The last component stays as written, since the
 * file may not exist yet. */
static const char *with_real_folder(struct reader *reader, const char *path)
{
    char folder[PATH_MAX];
    char real[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    if (!realpath(dirname(folder), real))
        return path;
    const char *slash = strrchr(path, '/');
    return ARENA_JOIN(reader->arena, slice_of(real[1] ? real : ""), SLICE("/"),
                      slice_of(slash ? slash + 1 : path))
        .data;
}

const char *folder_identity(struct reader *reader, const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real))
        return ARENA_JOIN(reader->arena, slice_of(real)).data;
    struct slice name = slice_of(path);
    while (name.length > 1 && name.data[name.length - 1] == '/')
        name.length--;
    return with_real_folder(reader, ARENA_JOIN(reader->arena, name).data);
}

static void read_links_file(struct reader *reader, const struct setting *setting,
                            const struct node *node, void *value)
{
    const char *path = resolve_path(reader, node);
    bool is_to_serve = reader->purpose == CONFIG_TO_SERVE;
    struct text fault = {0};
    struct stat found;
    bool exists = stat(path, &found) == 0;
    if (node->text[0] == '\0' || means_no(node->text) || (exists && !S_ISREG(found.st_mode)))
        reject_value(reader, setting, node, "is not a file; name one, such as links.db");
    else if (is_to_serve && !looks_writable(path))
        reject_unwritable(reader, setting, node);
    else if (is_to_serve && !reader->hooks->is_links_file_usable(path, &fault))
        reject_value(reader, setting, node, "%s", text_string(&fault));
    else
        *(const char **)value = with_real_folder(reader, path);
    text_free(&fault);
}

const struct value_type links_file_type = {sizeof(char *), "links.db", false, read_links_file,
                                           write_string};

static void read_user(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    if (reader->purpose == CONFIG_TO_SERVE && !getpwnam(node->text))
        reject_value(reader, setting, node,
                     "is no user on this machine; create it, or name another");
    else
        text_type.read(reader, setting, node, value);
}

const struct value_type user_type = {sizeof(char *), "evenkeel", false, read_user, write_string};
