#include "base/protobuf.h"

#include <endian.h>

#define MAX_VARINT_SIZE 10

static bool read_varint(struct slice *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        unsigned char byte = rest->data[0];
        *rest = slice_from(*rest, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool protobuf_read(struct slice *rest, struct protobuf_field *field)
{
    uint64_t tag;
    if (!read_varint(rest, &tag))
        return false;
    *field = (struct protobuf_field){.number = tag >> 3, .type = tag & 7};
    if (field->type == PROTOBUF_VARINT)
        return read_varint(rest, &field->integer);

    uint64_t size = field->type == PROTOBUF_64_BITS ? 8 : 4;
    bool has_size = field->type == PROTOBUF_SIZED
                        ? read_varint(rest, &size)
                        : field->type == PROTOBUF_64_BITS || field->type == PROTOBUF_32_BITS;
    if (!has_size || size > rest->length)
        return false;
    if (field->type == PROTOBUF_SIZED) {
        field->bytes = (struct slice){rest->data, size};
    } else if (field->type == PROTOBUF_64_BITS) {
        memcpy(&field->integer, rest->data, size);
        field->integer = le64toh(field->integer);
    }
    *rest = slice_from(*rest, size);
    return true;
}

static struct slice encode_varint(uint64_t value, char buffer[MAX_VARINT_SIZE])
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        buffer[size++] = (char)(value | 0x80);
    buffer[size++] = (char)value;
    return (struct slice){buffer, size};
}

static void add_varint(struct text *out, uint64_t value)
{
    char buffer[MAX_VARINT_SIZE];
    text_add(out, encode_varint(value, buffer));
}

void protobuf_put_varint(struct text *out, unsigned number, uint64_t value)
{
    add_varint(out, number << 3 | PROTOBUF_VARINT);
    add_varint(out, value);
}

void protobuf_put_64_bits(struct text *out, unsigned number, uint64_t value)
{
    add_varint(out, number << 3 | PROTOBUF_64_BITS);
    value = htole64(value);
    text_add(out, (struct slice){(const char *)&value, sizeof value});
}

void protobuf_put_double(struct text *out, unsigned number, double value)
{
    protobuf_put_64_bits(out, number, (struct protobuf_field){.real = value}.integer);
}

void protobuf_put_bytes(struct text *out, unsigned number, struct slice bytes)
{
    add_varint(out, number << 3 | PROTOBUF_SIZED);
    add_varint(out, bytes.length);
    text_add(out, bytes);
}

/* One byte is left for the length, which is enough for most fields. */
size_t protobuf_open(struct text *out, unsigned number)
{
    protobuf_put_bytes(out, number, slice_of(""));
    return out->length;
}

void protobuf_close(struct text *out, size_t start)
{
    char buffer[MAX_VARINT_SIZE];
    size_t length = out->length - start;
    struct slice prefix = encode_varint(length, buffer);
    text_add(out, slice_from(prefix, 1));
    if (out->failed)
        return;
    if (prefix.length > 1)
        memmove(out->data + start + prefix.length - 1, out->data + start, length);
    memcpy(out->data + start - 1, prefix.data, prefix.length);
}
