#include "config/values/files.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "http/file_name.h"
#include "http/syntax.h"
#include "route/path.h"

static bool holds_own_file(struct reader *reader, const struct node *node, const char *root)
{
    struct slice folder =
        ARENA_JOIN(reader->arena, slice_of(folder_identity(reader, root)), SLICE("/"));
    struct slice file = slice_of(folder_identity(reader, node->position.source->path));
    return slice_is(folder, "//") || (slice_starts_with(file, folder.data) &&
                                      !file_name_is_hidden(slice_from(file, folder.length)));
}

/* A missing root is no error, since a deploy may create it later. */
static void inspect_root(struct reader *reader, const struct setting *setting,
                         const struct node *node, const char *root)
{
    struct stat found;
    if (stat(root, &found) == 0 && !S_ISDIR(found.st_mode))
        reject_value(reader, setting, node, "is not a folder; name the folder that it is in");
    else if (access(root, X_OK) != 0)
        report_warning(reader->problems, node->position, "cannot serve files from %s: %s; %s", root,
                       strerror(errno),
                       errno == EACCES ? "let the daemon's user enter it and the folders above it"
                                       : "create it; a relative path starts at this file's folder");
    else if (holds_own_file(reader, node, root))
        report_warning(reader->problems, node->position,
                       "this configuration file is inside %s, so clients may be able to download "
                       "it; keep the files to serve in a folder of their own",
                       root);
}

static void read_root(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    if (node->text[0] == '\0' || means_no(node->text)) {
        reject_value(reader, setting, node, "is not a folder; name one, such as /srv/site");
        return;
    }
    const char *root = *(const char **)value = resolve_path(reader, node);
    if (reader->purpose == CONFIG_TO_SERVE)
        inspect_root(reader, setting, node, root);
}

const struct value_type root_type = {sizeof(char *), "/srv/site", false, read_root, write_string};

static void read_file_in_root(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    struct slice name = slice_of(node->text + strspn(node->text, "/"));
    if (name.length == 0 || name.data[name.length - 1] == '/' || means_no(node->text))
        reject_value(reader, setting, node, "is not a file; name one, such as index.html");
    else if (file_name_is_hidden(name))
        reject_value(reader, setting, node,
                     "has a part that starts with a dot, and such files are never served; give "
                     "a plain path inside the root");
    else
        *(struct slice *)value = ARENA_JOIN(reader->arena, name);
}

const struct value_type file_in_root_type = {sizeof(struct slice), "index.html", false,
                                             read_file_in_root, write_slice};

static void read_index(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    if (means_no(node->text))
        reject_value(reader, setting, node, "is not a file; for no index, write []");
    else if (strpbrk(node->text, "/ "))
        reject_value(reader, setting, node,
                     "is not one plain name; write a list such as [index.html, index.htm]");
    else
        read_file_in_root(reader, setting, node, value);
}

const struct value_type index_type = {sizeof(struct slice), "index.html", false, read_index,
                                      write_slice};

/* Reads a path such as /media as the start of a name, "media/". */
static void read_name_prefix(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    struct arena *arena = reader->arena;
    struct slice path = {0};
    prefix_type.read(reader, setting, node, &path);
    if (path.length > 0 &&
        !file_name_from_path(ARENA_JOIN(arena, path_normalise(path, arena), SLICE("/")), value,
                             arena))
        reject_value(reader, setting, node, "is not a plain path; write one such as /media");
}

static void write_name_prefix(const struct setting *setting UNUSED, const void *value,
                              struct text *out)
{
    const struct slice *prefix = value;
    if (prefix->length > 0)
        text_printf(out, "/%.*s", SLICE_ARGS(*prefix));
}

const struct value_type name_prefix_type = {sizeof(struct slice), "/media", false, read_name_prefix,
                                            write_name_prefix};

/* The first directive tells a header's value from a bare lifetime, such as 1h. */
static void read_cache_control(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    struct slice text = slice_trim(slice_of(node->text));
    struct slice directive = slice_trim((struct slice){text.data, slice_length_before(text, "=,")});
    if (http_is_token(directive) && isalpha((unsigned char)directive.data[0]) &&
        !means_no(node->text) && http_value_length(text) == text.length)
        *(struct slice *)value = ARENA_JOIN(reader->arena, text);
    else
        reject_value(reader, setting, node,
                     "is not a value of Cache-Control; write one such as max-age=3600 or no-cache");
}

const struct value_type cache_control_type = {sizeof(struct slice), "max-age=3600", false,
                                              read_cache_control, write_slice};

static bool is_media_type(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    }
    struct slice subtype = slice_trim(slice_split(&text, ';'));
    return http_is_token(slice_split(&subtype, '/')) && http_is_token(subtype);
}

static void read_media_type(struct reader *reader, const struct node_child *pair, void *item)
{
    struct slice extension = slice_of(pair->key->text + (pair->key->text[0] == '.'));
    if (!check_text_value(reader, pair))
        return;
    struct slice value = slice_trim(slice_of(pair->value->text));
    if (extension.length == 0 || strpbrk(extension.data, "./* "))
        report_error(reader->problems, pair->key->position,
                     "'%s' is not an extension; write what follows a name's last dot, as in "
                     "{gpx: application/gpx+xml}",
                     shown_name(reader->problems, pair->key));
    else if (!is_media_type(value))
        report_error(reader->problems, pair->value->position,
                     "'%s' is not a media type; write one such as text/plain",
                     shown_value(reader->problems, pair->value));
    else
        *(struct media_type *)item = (struct media_type){ARENA_JOIN(reader->arena, extension),
                                                         ARENA_JOIN(reader->arena, value)};
}

static void read_media_types(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct media_type), read_media_type);
}

static void write_media_types(const struct setting *setting UNUSED, const void *value,
                              struct text *out)
{
    const media_type_list *types = value;
    ARRAY_EACH (type, *types)
        text_printf(out, "%s%.*s %.*s", type > types->items ? ", " : "",
                    SLICE_ARGS(type->extension), SLICE_ARGS(type->value));
}

const struct value_type media_types_type = {sizeof(media_type_list), "{gpx: application/gpx+xml}",
                                            true, read_media_types, write_media_types};

static void read_accel_location(struct reader *reader, const struct node_child *pair, void *item)
{
    static const struct setting setting = {.name = "accel_redirect"};
    struct accel_location *location = item;
    read_name_prefix(reader, &setting, pair->key, &location->prefix);
    if (check_text_value(reader, pair))
        read_root(reader, &setting, pair->value, &location->root);
}

static void read_accel_locations(struct reader *reader, const struct setting *setting,
                                 const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct accel_location), read_accel_location);
}

static void write_accel_locations(const struct setting *setting UNUSED, const void *value,
                                  struct text *out)
{
    const accel_location_list *locations = value;
    ARRAY_EACH (location, *locations)
        text_printf(out, "%s/%.*s %s", location > locations->items ? ", " : "",
                    SLICE_ARGS(location->prefix), location->root);
}

const struct value_type accel_locations_type = {sizeof(accel_location_list),
                                                "{/protected: /srv/private}", true,
                                                read_accel_locations, write_accel_locations};
