#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"

bool text_reserve(struct text *text, size_t extra)
{
    if (text->failed)
        return false;
    size_t needed = text->length + extra + 1;
    if (text->data && needed <= text->capacity)
        return true;
    size_t capacity = MAX(MAX(needed, text->capacity * 2), 64);
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

static void extend(struct text *text, size_t added)
{
    text->length += added;
    text->data[text->length] = '\0';
}

void text_add_number(struct text *text, uint64_t number, unsigned base, unsigned width)
{
    char digits[24];
    char *first = digits + sizeof digits;
    do {
        *--first = "0123456789abcdef"[base == 16 ? number % 16 : number % 10];
        number = base == 16 ? number / 16 : number / 10;
    } while (number > 0 || first > digits + sizeof digits - width);
    text_add(text, slice_between(first, digits + sizeof digits));
}

void text_add_repeated(struct text *text, char c, size_t count)
{
    if (!text_reserve(text, count))
        return;
    memset(text->data + text->length, c, count);
    extend(text, count);
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    size_t guess = 0;
    while (text_reserve(text, guess)) {
        size_t capacity = text->capacity - text->length;
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(text->data + text->length, capacity, format, copy);
        va_end(copy);
        bool fitted = length >= 0 && (size_t)length < capacity;
        extend(text, fitted ? (size_t)length : 0);
        if (fitted)
            return;
        text->failed = length < 0;
        guess = (size_t)length;
    }
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_add_printable(struct text *text, struct slice bytes)
{
    while (bytes.length > 0) {
        size_t length = utf8_printable_length(bytes);
        if (length > 0)
            text_add(text, (struct slice){bytes.data, length});
        else
            text_printf(text, "\\x%02x", (unsigned char)bytes.data[0]);
        bytes = slice_from(bytes, MAX(length, 1));
    }
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

struct slice text_slice(const struct text *text)
{
    return (struct slice){text_string(text), text->length};
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->data[length] = '\0';
    }
}

void text_clear(struct text *text)
{
    text_truncate(text, 0);
    text->failed = false;
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}
