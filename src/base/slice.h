/* A pointer and a length, for bytes that are owned elsewhere and need not end in NUL. Any thread
 * may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

struct slice {
    const char *data;
    size_t length;
};

/* The two arguments of printf's "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).length, (slice).data

/* Makes a slice of a string literal, in an initialiser. */
/* clang-format off */
#define SLICE(literal) {literal, sizeof(literal) - 1}
/* clang-format on */

static inline struct slice slice_of(const char *string)
{
    return (struct slice){string, strlen(string)};
}

static inline struct slice slice_between(const char *start, const char *end)
{
    return (struct slice){start, (size_t)(end - start)};
}

static inline struct slice slice_from(struct slice slice, size_t offset)
{
    return (struct slice){slice.data + offset, slice.length - offset};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_equal_any_case(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || strncasecmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_is(struct slice slice, const char *string)
{
    return slice_equal(slice, slice_of(string));
}

static inline bool slice_is_any_case(struct slice slice, const char *string)
{
    return slice_equal_any_case(slice, slice_of(string));
}

static inline bool slice_starts_with(struct slice slice, const char *prefix)
{
    size_t length = strlen(prefix);
    return slice.length >= length && memcmp(slice.data, prefix, length) == 0;
}

/* Drops spaces, tabs and line ends from both ends. */
struct slice slice_trim(struct slice slice);

/* Returns what comes before the first `separator` (or everything), and moves `rest` past it. */
struct slice slice_split(struct slice *rest, char separator);

/* Parses decimal digits only. Returns false if there are none, or the number exceeds INT64_MAX. */
bool slice_to_number(struct slice digits, uint64_t *number);

/* Writes sixteen digits and no terminator. */
void write_hex(uint64_t number, char out[16]);

/* Returns 0 to 15, or -1 if `c` is not a hexadecimal digit. */
static inline int hex_digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* How many bytes come before a NUL or any of `stops`. */
size_t slice_length_before(struct slice text, const char *stops);

/* Whether `c` is in `set`. Unlike strchr, this never matches NUL. */
static inline bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}
