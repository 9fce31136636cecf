/* Reads and writes the fields of a database's binary messages. Any thread may call these. */
#pragma once

#include "base/text.h"

/* A read past the end gives zero or an empty slice, and sets `is_short`. So a parser reads all its
 * fields and then checks once. */
struct wire {
    struct slice rest;
    bool is_short;
};

static inline struct slice wire_take(struct wire *wire, size_t length)
{
    wire->is_short |= length > wire->rest.length;
    if (wire->is_short)
        return slice_of("");
    struct slice taken = {wire->rest.data, length};
    wire->rest = slice_from(wire->rest, length);
    return taken;
}

/* Takes a string and the NUL that ends it, and returns the string. */
static inline struct slice wire_take_string(struct wire *wire)
{
    struct slice string = wire_take(wire, slice_length_before(wire->rest, ""));
    wire_take(wire, 1);
    return string;
}

static inline uint32_t wire_take_little_endian(struct wire *wire, size_t size)
{
    struct slice bytes = wire_take(wire, size);
    uint32_t number = 0;
    for (size_t i = bytes.length; i > 0; i--)
        number = number << 8 | (uint8_t)bytes.data[i - 1];
    return number;
}

static inline uint32_t wire_take_big_endian(struct wire *wire, size_t size)
{
    struct slice bytes = wire_take(wire, size);
    uint32_t number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static inline uint8_t wire_take_byte(struct wire *wire)
{
    return wire_take_big_endian(wire, 1);
}

/* Adds a string with its NUL. */
static inline void wire_add_string(struct text *out, const char *string)
{
    text_add(out, (struct slice){string, strlen(string) + 1});
}

static inline void wire_add_little_endian(struct text *out, uint32_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        text_add_repeated(out, (char)(number >> 8 * i), 1);
}

static inline void wire_add_big_endian(struct text *out, uint32_t number, size_t size)
{
    for (size_t i = size; i > 0; i--)
        text_add_repeated(out, (char)(number >> 8 * (i - 1)), 1);
}
