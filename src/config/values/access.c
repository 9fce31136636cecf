/* The value types for network files, API key digests, allowed paths, `auth` and limit
 * algorithms. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/text_file.h"
#include "config/values/values.h"

#define MAX_NETWORK_FILE_MIB 64

/* Drops the quotes and the empty cells that a spreadsheet puts around a value. */
static struct slice bare_cell(struct slice text)
{
    text = text_file_trim(text);
    while (text.length > 0 && is_one_of(text.data[0], "\","))
        text = text_file_trim(slice_from(text, 1));
    while (text.length > 0 && is_one_of(text.data[text.length - 1], "\","))
        text = text_file_trim((struct slice){text.data, text.length - 1});
    return text;
}

/* Whether the text after a semicolon starts with a network, and so is probably not a comment. */
static bool starts_with_network(struct slice comment)
{
    struct slice cell = bare_cell(slice_split(&comment, ';'));
    struct network network;
    return !slice_is(cell, "unix") && network_parse(cell, &network);
}

static void parse_networks(struct reader *reader, const struct node *node,
                           struct network_file *file, struct slice rest)
{
    size_t lines = 1;
    for (struct slice counted = rest; counted.length > 0; text_file_take_line(&counted))
        lines++;
    if (!ARENA_ARRAY(reader->arena, file->networks, lines))
        return;
    for (size_t number = 1; rest.length > 0; number++) {
        struct slice line = text_file_take_line(&rest);
        line = slice_split(&line, '#');
        struct slice value = bare_cell(slice_split(&line, ';'));
        const char *fault = NULL;
        if (value.length == 0)
            continue;
        if (!network_parse(value, &file->networks.items[file->networks.count++]))
            fault = "is not a network; write one on each line, such as 10.0.0.0/8, and start a "
                    "title or a comment with #";
        else if (starts_with_network(line))
            fault = "is followed by ';' and another network, which would be ignored as a comment; "
                    "write one on each line, or start the comment with #";
        if (fault) {
            value = shown_text(reader->problems, value);
            report_error(reader->problems, node->position, "%s:%zu: '%.*s' %s", file->path, number,
                         (int)MIN(value.length, 60), value.data, fault);
            return;
        }
    }
}

static void read_network_file(struct reader *reader, const struct setting *setting UNUSED,
                              const struct node *node, void *value)
{
    struct network_file *file = value;
    struct text content = {0};
    file->path = resolve_path(reader, node);
    bool is_read = read_named_file(reader, node, file->path, MAX_NETWORK_FILE_MIB, &content);
    const char *fault = is_read ? text_file_decode(&content) : NULL;
    if (fault)
        report_error(reader->problems, node->position, "cannot read %s: %s", file->path, fault);
    else if (is_read)
        parse_networks(reader, node, file, text_slice(&content));
    file->checksum = (uint32_t)hash_bytes(text_slice(&content));
    text_free(&content);
}

static void write_network_file(const struct setting *setting UNUSED, const void *value,
                               struct text *out)
{
    const struct network_file *file = value;
    text_printf(out, "%s (%zu networks, #%08" PRIx32 ")", file->path, file->networks.count,
                file->checksum);
}

const struct value_type network_file_type = {sizeof(struct network_file), "blocked.txt", false,
                                             read_network_file, write_network_file};

/* The error does not quote the value, which may be the API key itself. */
static void read_digest(struct reader *reader, const struct setting *setting UNUSED,
                        const struct node *node, void *value)
{
    struct digest *digest = value;
    if (strlen(node->text) != 2 * sizeof *digest ||
        node->text[strspn(node->text, "0123456789abcdefABCDEF")] != '\0') {
        report_error(reader->problems, node->position,
                     "key_sha256 takes the 64 hexadecimal digits of a key's SHA-256, and never the "
                     "key; 'evenkeel key NAME' makes both");
        return;
    }
    for (size_t i = 0; i < sizeof *digest; i++)
        digest->bytes[i] =
            hex_digit_value(node->text[2 * i]) * 16 + hex_digit_value(node->text[2 * i + 1]);
}

static void write_digest(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    for (size_t i = 0; i < sizeof(struct digest); i++)
        text_add_number(out, ((const struct digest *)value)->bytes[i], 16, 2);
}

const struct value_type digest_type = {sizeof(struct digest), "9f86d081...", false, read_digest,
                                       write_digest};

static void read_allowed_path(struct reader *reader, const struct setting *setting,
                              const struct node *node, void *value)
{
    struct allowed_path *allowed = value;
    struct node part = *node;
    const char *space = node->text[0] == '/' ? NULL : strchr(node->text, ' ');
    if (space) {
        part.text = ARENA_JOIN(reader->arena, slice_between(node->text, space)).data;
        method_type.read(reader, setting, &part, &allowed->method);
        part.text = space + strspn(space, " ");
    }
    path_pattern_type.read(reader, setting, &part, &allowed->pattern);
}

static void write_allowed_path(const struct setting *setting UNUSED, const void *value,
                               struct text *out)
{
    const struct allowed_path *allowed = value;
    text_add(out, allowed->method);
    text_add_string(out, allowed->method.length > 0 ? " " : "");
    text_add(out, allowed->pattern);
}

const struct value_type allowed_path_type = {sizeof(struct allowed_path), "/v1/**", false,
                                             read_allowed_path, write_allowed_path};

/* The setting's words are in the order of the kinds. Any other text names an entry. */
static void read_auth_choice(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    struct auth_choice *choice = value;
    for (choice->kind = 0; setting->choices[choice->kind]; choice->kind++) {
        if (strcmp(node->text, setting->choices[choice->kind]) == 0)
            return;
    }
    choice->kind = AUTH_NAMED;
    reference_type.read(reader, setting, node, &choice->entry);
}

static void write_auth_choice(const struct setting *setting, const void *value, struct text *out)
{
    const struct auth_choice *choice = value;
    if (choice->kind == AUTH_NAMED)
        reference_type.write(setting, &choice->entry, out);
    else
        text_add_string(out, setting->choices[choice->kind]);
}

const struct value_type auth_choice_type = {sizeof(struct auth_choice), "api_key", false,
                                            read_auth_choice, write_auth_choice};

static const char *meter_name_at(const void *names UNUSED, size_t index)
{
    return meter_kinds[index] ? meter_kinds[index]->name : NULL;
}

static void read_meter(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    for (const struct meter_kind *const *kind = meter_kinds; *kind; kind++) {
        if (strcmp(node->text, (*kind)->name) == 0) {
            *(const struct meter_kind **)value = *kind;
            return;
        }
    }
    report_unknown(reader->problems, node->position, setting->name,
                   shown_name(reader->problems, node), meter_name_at, NULL);
}

static void write_meter(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    text_add_string(out, (*(const struct meter_kind *const *)value)->name);
}

const struct value_type meter_type = {sizeof(struct meter_kind *), "token_bucket", false,
                                      read_meter, write_meter};
