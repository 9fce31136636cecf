#include "config/values/jwt.h"

#include "base/utf8.h"
#include "config/values/values.h"
#include "jose/key_file.h"

static void release_keys(void *keys)
{
    key_set_release(keys);
}

/* A script that renews public keys may save a server's error message, which anyone could guess. */
static void warn_of_message(struct reader *reader, const struct node *node, const char *path,
                            const struct key_set *keys)
{
    struct slice secret = keys->keys.items[0].secret;
    if (secret.length > 0 && memchr(secret.data, ' ', secret.length) && utf8_is_valid(secret))
        report_warning(reader->problems, node->position,
                       "%s holds words, which are used as a secret for HS256; if they are an error "
                       "message, anyone can sign tokens; 'openssl rand -hex 32' makes a secret",
                       path);
}

static void read_key_file(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    struct jwt_key_file *file = value;
    if (strstr(node->text, "-----BEGIN") || node->text[0] == '{') {
        report_error(reader->problems, node->position,
                     "%s is the path of a file; save the key in one", setting->name);
        return;
    }
    struct text content = {0};
    struct text fault = {0};
    file->path = resolve_path(reader, node);
    if (file->path && read_named_file(reader, node, file->path, MAX_KEY_SET_MIB, &content)) {
        struct key_set *keys = key_file_read(text_slice(&content), &fault);
        if (keys) {
            warn_of_message(reader, node, file->path, keys);
            file->keys = arena_adopt(reader->arena, keys, release_keys);
        } else {
            report_error(reader->problems, node->position, "cannot use %s: %s", file->path,
                         text_string(&fault));
        }
    }
    text_free(&content);
    text_free(&fault);
}

/* There is no checksum for a reload's diff, since the file may hold a secret. */
static void write_key_file(const struct setting *setting, const void *value, struct text *out)
{
    write_string(setting, &((const struct jwt_key_file *)value)->path, out);
}

const struct value_type key_file_type = {sizeof(struct jwt_key_file), "issuer.pem", false,
                                         read_key_file, write_key_file};

static void read_requirement(struct reader *reader, const struct node_child *pair, void *item)
{
    struct claim_requirement *requirement = item;
    const struct node *written = pair->value;
    size_t count = written->kind == NODE_LIST ? written->children.count : 1;
    requirement->name = read_name(reader, pair->key);
    if (!ARENA_ARRAY(reader->arena, requirement->values, count))
        return;

    bool is_valid = count > 0;
    for (size_t i = 0; i < count; i++) {
        const struct node *node =
            written->kind == NODE_LIST ? written->children.items[i].value : written;
        if (node->kind == NODE_TEXT && slice_trim(slice_of(node->text)).length > 0)
            requirement->values.items[requirement->values.count++] =
                ARENA_JOIN(reader->arena, slice_of(node->text)).data;
        else if (node->kind != NODE_INVALID)
            is_valid = false;
    }
    if (!is_valid)
        report_error(reader->problems, written->position,
                     "the claim %s needs a value, or a list of values; name a claim inside "
                     "another with a dot, as in {realm_access.roles: admin}",
                     shown_name(reader->problems, pair->key));
}

static void read_requirements(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    read_map(reader, setting, node, value, sizeof(struct claim_requirement), read_requirement);
}

static void write_requirements(const struct setting *setting UNUSED, const void *value,
                               struct text *out)
{
    const char *separator = "";
    ARRAY_EACH (requirement, *(const claim_requirement_list *)value) {
        ARRAY_EACH (each, requirement->values) {
            text_printf(out, "%s%s: %s", separator, requirement->name, *each);
            separator = ", ";
        }
    }
}

const struct value_type claim_requirements_type = {
    sizeof(claim_requirement_list), "{scope: orders}", true, read_requirements, write_requirements};
