#include "http/h2/block.h"

#include <endian.h>

/* This flag is stored in the length of the field's name. */
#define NEVER_INDEXED (1U << 31)

void http_block_add_field(struct text *block, const struct http_field *field)
{
    uint32_t lengths[] = {
        htole32(field->name.length | (field->is_never_indexed ? NEVER_INDEXED : 0)),
        htole32(field->value.length)};
    text_add(block, (struct slice){(const char *)lengths, sizeof lengths});
    text_add(block, field->name);
    text_add(block, field->value);
}

void http_block_add(struct text *block, struct slice name, struct slice value)
{
    http_block_add_field(block, &(struct http_field){name, value, .kind = FIELD_OTHER});
}

void http_block_end(struct text *block)
{
    http_block_add(block, slice_of(""), slice_of(""));
}

bool http_block_next(struct slice *rest, struct http_field *field)
{
    uint32_t lengths[2];
    if (rest->length < sizeof lengths)
        return false;
    memcpy(lengths, rest->data, sizeof lengths);
    *rest = slice_from(*rest, sizeof lengths);
    uint32_t first = le32toh(lengths[0]);
    field->is_never_indexed = first & NEVER_INDEXED;
    field->name = (struct slice){rest->data, MIN(first & ~NEVER_INDEXED, rest->length)};
    *rest = slice_from(*rest, field->name.length);
    field->value = (struct slice){rest->data, MIN(le32toh(lengths[1]), rest->length)};
    *rest = slice_from(*rest, field->value.length);
    field->kind = http_field_kind_of(field->name);
    return field->name.length > 0;
}
