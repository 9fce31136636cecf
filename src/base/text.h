/* A growing string. A zeroed text is empty. When memory runs out, `failed` is set and stays set, so
 * a writer need only check once, at the end. One thread at a time may use a text. */
#pragma once

#include <stdarg.h>

#include "base/macros.h"
#include "base/slice.h"

struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

/* Reserves space for `extra` more bytes. */
bool text_reserve(struct text *text, size_t extra);

static inline void text_add(struct text *text, struct slice bytes)
{
    if (bytes.length == 0 || ((!text->data || text->capacity - text->length <= bytes.length) &&
                              !text_reserve(text, bytes.length)))
        return;
    memcpy(text->data + text->length, bytes.data, bytes.length);
    text->length += bytes.length;
    text->data[text->length] = '\0';
}

static inline void text_add_string(struct text *text, const char *string)
{
    text_add(text, slice_of(string));
}

/* Appends a number in base 10 or 16, zero-padded to `width`. Much faster than text_printf. */
void text_add_number(struct text *text, uint64_t number, unsigned base, unsigned width);
/* Appends a count of thousandths with three decimals, as in 1.005. */
void text_add_thousandths(struct text *text, uint64_t count);

void text_add_repeated(struct text *text, char c, size_t count);
PRINTF_LIKE(2) void text_printf(struct text *text, const char *format, ...);
void text_vprintf(struct text *text, const char *format, va_list arguments);

/* Writes control characters and broken UTF-8 as \xNN, so that they cannot forge a line of a log or
 * steer a terminal. */
void text_add_printable(struct text *text, struct slice bytes);

/* The result is never NULL, and always ends in NUL. */
const char *text_string(const struct text *text);
struct slice text_slice(const struct text *text);
void text_truncate(struct text *text, size_t length);
/* Empties the text and clears `failed`, but keeps the memory. */
void text_clear(struct text *text);
void text_free(struct text *text);
