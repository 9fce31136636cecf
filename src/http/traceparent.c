#include "http/traceparent.h"

#define PARENT_ID_OFFSET 36
#define FLAGS_OFFSET 53
#define INVALID_VERSION 0xff

bool trace_hex_parse(struct slice text, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        bool is_digit = c >= '0' && c <= '9';
        if (!is_digit && (c < 'a' || c > 'f'))
            return false;
        *number = *number << 4 | (is_digit ? c - '0' : c - 'a' + 10);
    }
    return true;
}

static bool read_hex(struct slice text, size_t offset, size_t digits, uint64_t *number)
{
    return trace_hex_parse((struct slice){text.data + offset, digits}, number);
}

bool traceparent_parse(struct slice text, struct traceparent *out)
{
    uint64_t version;
    uint64_t flags;
    if (text.length < TRACEPARENT_LENGTH || text.data[TRACE_ID_OFFSET - 1] != '-' ||
        text.data[PARENT_ID_OFFSET - 1] != '-' || text.data[FLAGS_OFFSET - 1] != '-' ||
        !read_hex(text, 0, 2, &version) || version == INVALID_VERSION ||
        !read_hex(text, TRACE_ID_OFFSET, 16, &out->trace_id[0]) ||
        !read_hex(text, TRACE_ID_OFFSET + 16, 16, &out->trace_id[1]) ||
        !read_hex(text, PARENT_ID_OFFSET, 16, &out->parent_id) ||
        !read_hex(text, FLAGS_OFFSET, 2, &flags))
        return false;
    out->flags = flags & (TRACE_SAMPLED | TRACE_RANDOM_ID);

    /* Only a later version may have more fields. */
    bool ends_well =
        text.length == TRACEPARENT_LENGTH || (version > 0 && text.data[TRACEPARENT_LENGTH] == '-');
    return ends_well && (out->trace_id[0] | out->trace_id[1]) != 0 && out->parent_id != 0;
}

void traceparent_format(const struct traceparent *value, char out[TRACEPARENT_LENGTH])
{
    out[0] = out[1] = out[FLAGS_OFFSET] = '0';
    out[TRACE_ID_OFFSET - 1] = out[PARENT_ID_OFFSET - 1] = out[FLAGS_OFFSET - 1] = '-';
    write_hex(value->trace_id[0], out + TRACE_ID_OFFSET);
    write_hex(value->trace_id[1], out + TRACE_ID_OFFSET + 16);
    write_hex(value->parent_id, out + PARENT_ID_OFFSET);
    out[FLAGS_OFFSET + 1] = (char)('0' + value->flags);
}

void traceparent_set_parent(struct http_head *head, uint64_t parent_id, struct arena *arena)
{
    struct http_field *field = (struct http_field *)http_head_find(head, slice_of("traceparent"));
    struct traceparent value;
    if (!field || !traceparent_parse(field->value, &value) || value.parent_id == parent_id)
        return;
    char *text = arena_take(arena, TRACEPARENT_LENGTH);
    if (!text)
        return;
    value.parent_id = parent_id;
    traceparent_format(&value, text);
    field->value = (struct slice){text, TRACEPARENT_LENGTH};
}
