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

/* The most that a 64-bit number takes in base 10. */
#define MAX_DIGITS 20

/* There must be room for the digits. */
static inline size_t write_digits(char *out, uint64_t number, unsigned base, unsigned width)
{
    size_t count = 1;
    for (uint64_t rest = number; rest >= base; rest /= base)
        count++;
    count = MAX(count, width);
    for (size_t i = count; i > 0; number /= base)
        out[--i] = "0123456789abcdef"[number % base];
    return count;
}

static bool has_room(struct text *text, size_t extra)
{
    return (text->data && text->capacity - text->length > extra) || text_reserve(text, extra);
}

void text_add_number(struct text *text, uint64_t number, unsigned base, unsigned width)
{
    if (!has_room(text, MAX(MAX_DIGITS, width)))
        return;
    char *end = text->data + text->length;
    /* A constant base makes each division a multiplication. */
    extend(text, base == 16 ? write_digits(end, number, 16, width)
                            : write_digits(end, number, 10, width));
}

void text_add_thousandths(struct text *text, uint64_t count)
{
    if (!has_room(text, MAX_DIGITS + strlen(".")))
        return;
    char *end = text->data + text->length;
    size_t whole = write_digits(end, count / 1000, 10, 0);
    unsigned part = count % 1000;
    char decimals[] = {'.', '0' + part / 100, '0' + part / 10 % 10, '0' + part % 10};
    memcpy(end + whole, decimals, sizeof decimals);
    extend(text, whole + sizeof decimals);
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
