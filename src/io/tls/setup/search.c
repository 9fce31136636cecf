#include "io/tls/setup/search.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_glob.h"
#include "config/values/pem.h"
#include "io/tls/setup/load.h"

#define PRIVATE_KEY "PRIVATE KEY-----"

/* Lists of globs for the name of a file or a folder. */
static const char *const certificate_names[] = {"*.pem", "*.crt",   "*.cer", "*.cert",
                                                "*.rsa", "*.ecdsa", NULL};
static const char *const key_names[] = {"*.key", "*.pem", NULL};
static const char *const ignored_names[] = {"ca.crt", "ca.cer", "ca.pem",     "#*", "*~",
                                            "*.bak",  "*.old",  "lost+found", NULL};

struct search {
    struct reader *reader;
    const struct node *node;
    const struct search_visitor *visitor; /* takes the place of the next two */
    struct text *found;
    struct table by_signature; /* from a leaf's signature to its index in `found` */
    struct arena scratch;
    bool has_failed;
};

struct key_file {
    struct pem_file file;
    struct credential holder; /* has only the key, or nothing if the file has a fault */
    const char *fault;
};

/* The folder whose files are being read. Its keys are loaded when a certificate first needs one. */
struct folder {
    struct slice path;
    ARRAY_OF(struct key_file) keys;
    size_t last_match;
};

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_named(const char *path, const char *const *names)
{
    while (*names && fnmatch(*names, name_of(path), FNM_CASEFOLD) != 0)
        names++;
    return *names != NULL;
}

/* A path that cannot be examined counts as a file, so that reading it reports why. */
static mode_t type_of(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 ? file.st_mode & S_IFMT : S_IFREG;
}

static bool holds(const struct pem_file *file, const char *text)
{
    return file->content.data &&
           memmem(file->content.data, file->content.length, text, strlen(text));
}

static const char *keep_path(struct search *search, const char *path)
{
    return ARENA_JOIN(search->reader->arena, slice_of(path)).data;
}

static void list_files(struct search *search, struct slice folder, const char *pattern,
                       glob_t *paths)
{
    if (glob_below(folder, pattern, paths))
        return;
    search->has_failed = true;
    report_error(search->reader->problems, search->node->position,
                 "cannot list the files of %.*s%s; let the daemon's user read their folder",
                 SLICE_ARGS(folder), pattern);
}

/* A key that cannot be used is no error yet, since no certificate may need it. */
static void add_key(struct search *search, struct folder *folder, const char *path)
{
    struct key_file key = {.file = {keep_path(search, path), .node = search->node}};
    if (access(path, R_OK) != 0) {
        key.fault = "cannot be read; let the daemon's user read it";
    } else {
        key.file = pem_file_read(search->reader, search->node, key.file.path);
        if (!holds(&key.file, PRIVATE_KEY))
            return;
        key.fault = credential_read_key(&key.holder, key.file.content);
    }
    folder->keys.items[folder->keys.count++] = key;
}

static void load_keys(struct search *search, struct folder *folder)
{
    glob_t paths;
    list_files(search, folder->path, "*", &paths);
    search->reader->arena->failed |= !ARENA_ARRAY(&search->scratch, folder->keys, paths.gl_pathc);
    for (size_t i = 0; folder->keys.items && i < paths.gl_pathc; i++) {
        if (is_named(paths.gl_pathv[i], key_names) && type_of(paths.gl_pathv[i]) == S_IFREG)
            add_key(search, folder, paths.gl_pathv[i]);
    }
    globfree(&paths);
}

static void close_folder(struct folder *folder)
{
    ARRAY_EACH (key, folder->keys)
        credential_finish(&key->holder);
    *folder = (struct folder){0};
}

static void report_missing_key(struct search *search, const struct folder *folder, const char *path)
{
    ARRAY_EACH (key, folder->keys) {
        if (key->fault) {
            report_error(search->reader->problems, search->node->position,
                         "%s has no usable key: %s %s", path, key->file.path, key->fault);
            return;
        }
    }
    report_error(search->reader->problems, search->node->position,
                 "%s has no key: no .key or .pem file beside it holds the one that it was issued "
                 "for; put the key there, or move the certificate away",
                 path);
}

/* Keys mostly sort as their certificates do, so the search starts at the last match. */
static bool find_key(struct search *search, struct folder *folder,
                     struct certificate_config *certificate)
{
    if (holds(&certificate->cert, PRIVATE_KEY))
        return load_key(search->reader, certificate, certificate->credential);
    if (!folder->keys.items)
        load_keys(search, folder);
    for (size_t i = 0; i < folder->keys.count; i++) {
        size_t at = (folder->last_match + i) % folder->keys.count;
        const struct key_file *key = &folder->keys.items[at];
        if (!key->fault && credential_try_key(certificate->credential, key->holder.key)) {
            certificate->key = key->file;
            folder->last_match = at;
            return true;
        }
    }
    report_missing_key(search, folder, certificate->cert.path);
    return false;
}

/* Of two files with one certificate, such as cert.pem and fullchain.pem, the one with the longer
 * chain is kept. */
static void add_certificate(struct search *search, const struct certificate_config *certificate)
{
    struct slice signature = credential_signature(certificate->credential);
    size_t *index = table_get(&search->by_signature, signature);
    if (index) {
        struct certificate_config *same = (struct certificate_config *)search->found->data + *index;
        if (sk_X509_num(certificate->credential->chain) > sk_X509_num(same->credential->chain))
            *same = *certificate;
        return;
    }
    index = arena_take(&search->scratch, sizeof *index);
    if (index)
        *index = search->found->length / sizeof *certificate;
    text_add(search->found, (struct slice){(const char *)certificate, sizeof *certificate});
    search->reader->arena->failed |=
        !index || search->found->failed || !table_put(&search->by_signature, signature, index);
}

/* Returns whether the file holds a server's certificate, and that has a key. */
static bool read_file(struct search *search, struct folder *folder, const char *path,
                      struct certificate_config *certificate)
{
    struct reader *reader = search->reader;
    *certificate = (struct certificate_config){
        .section = {path, search->node, .is_present = true},
        .cert = pem_file_read(reader, search->node, path),
    };
    if (holds(&certificate->cert, "-----BEGIN ") && !holds(&certificate->cert, "CERTIFICATE-----"))
        return false; /* a key, a request, a revocation list or DH parameters */
    certificate->credential = load_chain(reader, &certificate->cert);
    if (certificate->credential && credential_has_only_authorities(certificate->credential)) {
        credential_finish(certificate->credential);
        return false;
    }
    bool is_sound = certificate->credential && find_key(search, folder, certificate);
    search->has_failed |= !is_sound;
    return is_sound;
}

static void take_file(struct search *search, struct folder *folder, const char *path)
{
    const struct search_visitor *visitor = search->visitor;
    if (visitor && !visitor->on_listed(path, visitor->context))
        return;
    struct certificate_config certificate;
    bool is_found = read_file(search, folder, keep_path(search, path), &certificate);
    if (visitor)
        visitor->on_read(is_found ? &certificate : NULL, visitor->context);
    else if (is_found && search->found)
        add_certificate(search, &certificate);
}

/* OpenSSL is slow to parse a certificate, so the two halves of certbot's fullchain.pem are passed
 * over by name. */
static bool is_half_of_full_chain(const glob_t *paths, size_t index, struct slice folder)
{
    static const char *const halves[] = {"cert.pem", "chain.pem", NULL};
    if (!is_named(paths->gl_pathv[index], halves))
        return false;
    for (size_t i = index + 1;
         i < paths->gl_pathc && strncmp(paths->gl_pathv[i], folder.data, folder.length) == 0; i++) {
        if (strcmp(paths->gl_pathv[i] + folder.length, "fullchain.pem") == 0)
            return true;
    }
    return false;
}

static void take_files(struct search *search, const glob_t *paths)
{
    struct folder folder = {0};
    for (size_t i = 0; i < paths->gl_pathc && !search->reader->arena->failed; i++) {
        const char *path = paths->gl_pathv[i];
        struct slice folder_path = slice_between(path, name_of(path));
        if (!is_named(path, certificate_names) || is_named(path, ignored_names) ||
            type_of(path) != S_IFREG || is_half_of_full_chain(paths, i, folder_path))
            continue;
        if (!slice_equal(folder.path, folder_path))
            close_folder(&folder);
        folder.path = folder_path;
        take_file(search, &folder, path);
    }
    close_folder(&folder);
}

static struct slice with_slash(struct search *search, const char *path)
{
    return ARENA_JOIN(&search->scratch, slice_of(path), slice_of(*name_of(path) ? "/" : ""));
}

static void take_subfolder(struct search *search, const char *path)
{
    glob_t paths;
    list_files(search, with_slash(search, path), "*", &paths);
    take_files(search, &paths);
    globfree(&paths);
}

static void take_place(struct search *search, const struct pem_file *place)
{
    glob_t paths;
    if (type_of(place->path) == S_IFDIR)
        list_files(search, with_slash(search, place->path), "*", &paths);
    else
        list_files(search, (struct slice){place->path, place->folder_length},
                   place->path + place->folder_length, &paths);
    take_files(search, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        if (type_of(paths.gl_pathv[i]) == S_IFDIR && !is_named(paths.gl_pathv[i], ignored_names))
            take_subfolder(search, paths.gl_pathv[i]);
    }
    globfree(&paths);
    search->reader->arena->failed |= search->scratch.failed;
    arena_free(&search->scratch);
}

void search_certificates(struct reader *reader, const struct pem_file *place, struct text *found)
{
    struct search search = {reader, place->node, .found = found};
    take_place(&search, place);
    if (search.by_signature.count == 0 && !search.has_failed && !reader->arena->failed)
        report_error(reader->problems, place->node->position,
                     "no server's certificate is in %s; put one there as a .pem, .crt or .cer "
                     "file, or correct the path",
                     place->path);
    table_free(&search.by_signature);
}

void search_again(struct reader *reader, const struct pem_file *place,
                  const struct search_visitor *visitor)
{
    take_place(&(struct search){reader, place->node, .visitor = visitor}, place);
}
