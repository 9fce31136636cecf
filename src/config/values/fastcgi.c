#include "config/values/fastcgi.h"

#include <limits.h>
#include <unistd.h>

#include "config/values/template.h"
#include "config/values/values.h"
#include "http/segment.h"
#include "http/syntax.h"

#define MAX_PARAM_SIZE 32768

/* Drops dot segments, which PHP refuses in a script's path, and doubled and final slashes. */
static struct slice tidy(struct arena *arena, struct slice path)
{
    char *out = arena_take(arena, path.length + 1);
    if (!out)
        return slice_of("");
    path = path_resolve(path, PATH_MERGE_SLASHES, out).path;
    path.length -= path.length > 0 && path.data[path.length - 1] == '/';
    return path;
}

static bool check_path(struct reader *reader, const struct setting *setting,
                       const struct node *node)
{
    struct slice text = slice_of(node->text);
    if (text.length == 0)
        reject_value(reader, setting, node, "is empty; write a path such as %s",
                     setting->type->example);
    else if (text.length >= PATH_MAX || http_value_length(text) < text.length)
        reject_value(reader, setting, node,
                     "is too long for a path, or holds a control character; write one such as %s",
                     setting->type->example);
    else
        return true;
    return false;
}

static void read_root(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    const char *path = check_path(reader, setting, node) ? resolve_path(reader, node) : NULL;
    char folder[PATH_MAX] = "";
    if (path && path[0] != '/' && !getcwd(folder, sizeof folder))
        reject_value(reader, setting, node,
                     "is relative, and the current folder is unknown; write it from '/'");
    else if (path)
        *(struct slice *)value = tidy(reader->arena, ARENA_JOIN(reader->arena, slice_of(folder),
                                                                slice_of("/"), slice_of(path)));
}

const struct value_type fastcgi_root_type = {sizeof(struct slice), "/var/www", false, read_root,
                                             write_slice};

static void read_path_under_root(struct reader *reader, const struct setting *setting,
                                 const struct node *node, void *value)
{
    if (!check_path(reader, setting, node))
        return;
    struct slice path =
        ARENA_JOIN(reader->arena, slice_of("/"), slice_of(node->text), slice_of("/"));
    if (memmem(path.data, path.length, "/../", strlen("/../")) || strchr(node->text, '*'))
        reject_value(reader, setting, node,
                     "holds '..' or '*'; write a plain path from the root, such as %s",
                     setting->type->example);
    else
        *(struct slice *)value = tidy(reader->arena, path);
}

const struct value_type fastcgi_folder_type = {sizeof(struct slice), "/wp-admin", false,
                                               read_path_under_root, write_slice};

static void read_script(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    const char *slash = strrchr(node->text, '/');
    const char *name = slash ? slash + 1 : node->text;
    if (name[0] == '\0' || strcmp(name, ".") == 0)
        reject_value(reader, setting, node, "names no file; write one such as index.php");
    else
        read_path_under_root(reader, setting, node, value);
}

const struct value_type fastcgi_script_type = {sizeof(struct slice), "index.php", false,
                                               read_script, write_slice};

static void read_index(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    if (!check_path(reader, setting, node))
        return;
    if (node->text[0] == '.' || strchr(node->text, '/'))
        reject_value(reader, setting, node,
                     "holds a slash or starts with a dot; write a file's name, such as index.php");
    else
        *(struct slice *)value = ARENA_JOIN(reader->arena, slice_of(node->text));
}

const struct value_type fastcgi_index_type = {sizeof(struct slice), "index.php", false, read_index,
                                              write_slice};

static void read_extension(struct reader *reader, const struct setting *setting,
                           const struct node *node, void *value)
{
    struct slice text = slice_of(node->text);
    if (text.length < 2 || text.data[0] != '.' || !http_is_token(text) ||
        strpbrk(node->text, "*%$|"))
        reject_value(reader, setting, node, "is not an extension; write one such as .php");
    else
        *(struct slice *)value = ARENA_JOIN(reader->arena, text);
}

const struct value_type fastcgi_extension_type = {sizeof(struct slice), ".php", false,
                                                  read_extension, write_slice};

static void read_param_template(struct reader *reader, const struct node *node,
                                struct fastcgi_param *param)
{
    static const char *const choose_code[] = {"DOCUMENT_ROOT",   "PATH_INFO", "PATH_TRANSLATED",
                                              "PHP_ADMIN_VALUE", "PHP_VALUE", "SCRIPT_FILENAME",
                                              "SCRIPT_NAME"};
    for (size_t i = 0; i < LENGTH_OF(choose_code); i++) {
        if (slice_is(param->name, choose_code[i]))
            report_error(reader->problems, node->position,
                         "a value of a request in %s would let a client choose what runs; use "
                         "root, script and the route's rewrite",
                         choose_code[i]);
    }
    param->template = read_template(reader, param->name.data, node, PLACE_HEADER, KNOWN_IN_REQUEST);
}

static void read_param(struct reader *reader, const struct node_child *pair, void *item)
{
    struct fastcgi_param *param = item;
    param->name = ARENA_JOIN(reader->arena, slice_of(pair->key->text));
    param->value = ARENA_JOIN(reader->arena, slice_of(pair->value->text));
    if (!http_is_token(slice_of(pair->key->text)))
        report_error(reader->problems, pair->key->position,
                     "'%s' is not a variable's name; use letters, digits and '_', then ': '",
                     shown_name(reader->problems, pair->key));
    else if (slice_is(param->name, "CONTENT_LENGTH"))
        report_error(reader->problems, pair->key->position,
                     "CONTENT_LENGTH frames the request, so evenkeel sets it itself; remove it");
    else if (check_text_value(reader, pair) &&
             param->name.length + param->value.length > MAX_PARAM_SIZE)
        report_error(reader->problems, pair->value->position,
                     "a variable can take at most 32 KiB; shorten it");
    else if (pair->value->values.count > 0)
        read_param_template(reader, pair->value, param);
}

static void read_params(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct fastcgi_param), read_param);
}

static void write_params(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    ARRAY_EACH (param, *(const fastcgi_param_list *)value)
        text_printf(out, "%.*s: %.*s\n", SLICE_ARGS(param->name), SLICE_ARGS(param->value));
}

const struct value_type fastcgi_params_type = {sizeof(fastcgi_param_list), "{APP_ENV: prod}", true,
                                               read_params, write_params};
