#include "config/values/compress.h"

#include "config/values/values.h"

static const char *offered_name_at(const void *names UNUSED, size_t index)
{
    return index + 1 < CODING_COUNT ? coding_name(index + 1) : NULL;
}

static void add_coding(struct reader *reader, const struct node *node, struct codings *codings)
{
    enum coding coding = coding_named(slice_of(node->text));
    if (node->kind == NODE_INVALID)
        return;
    if (coding == CODING_IDENTITY)
        report_unknown(reader->problems, node->position, "coding",
                       shown_name(reader->problems, node), offered_name_at, NULL);
    else if (codings_has(codings, coding))
        report_error(reader->problems, node->position, "%s is listed twice; remove one",
                     coding_name(coding));
    else
        codings->items[codings->count++] = coding;
}

static void read_compress(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    struct compress_config compress = {0};
    if (node->kind == NODE_LIST) {
        ARRAY_EACH (item, node->children)
            add_coding(reader, item->value, &compress.codings);
    } else if (node->kind != NODE_TEXT || strpbrk(node->text, ", ") || means_yes(node->text)) {
        report_error(reader->problems, node->position,
                     "compress takes off, a coding, or a list such as %s", setting->type->example);
    } else {
        unsigned choice = 0;
        choice_type.read(reader, setting, node, &choice);
        enum coding coding = coding_named(slice_of(setting->choices[choice]));
        compress.codings = (struct codings){{coding}, coding != CODING_IDENTITY};
        compress.inherits = strcmp(setting->choices[choice], "inherit") == 0;
    }
    *(struct compress_config *)value = compress;
}

static void write_compress(const struct setting *setting UNUSED, const void *value,
                           struct text *out)
{
    const struct compress_config *compress = value;
    if (compress->codings.count == 0)
        text_add_string(out, compress->inherits ? "inherit" : "off");
    for (size_t i = 0; i < compress->codings.count; i++)
        text_printf(out, "%s%s", i > 0 ? ", " : "", coding_name(compress->codings.items[i]));
}

const struct value_type compress_type = {sizeof(struct compress_config), "[zstd, br, gzip]", true,
                                         read_compress, write_compress};
