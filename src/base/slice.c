#include "base/slice.h"

#include "base/block_scan.h"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.length > 0 && is_blank(slice.data[0]))
        slice = slice_from(slice, 1);
    while (slice.length > 0 && is_blank(slice.data[slice.length - 1]))
        slice.length--;
    return slice;
}

struct slice slice_split(struct slice *rest, char separator)
{
    if (rest->length == 0)
        return *rest;
    const char *found = memchr(rest->data, separator, rest->length);
    struct slice first = found ? slice_between(rest->data, found) : *rest;
    *rest = slice_from(*rest, first.length + (found != NULL));
    return first;
}

bool slice_to_number(struct slice digits, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < digits.length; i++) {
        unsigned digit = (unsigned char)digits.data[i] - (unsigned)'0';
        if (digit > 9 || value > ((uint64_t)INT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *number = value;
    return digits.length > 0;
}

void write_hex(uint64_t number, char out[16])
{
    typedef uint8_t eight_bytes __attribute__((vector_size(8)));
    typedef uint16_t eight_pairs __attribute__((vector_size(16)));
    eight_pairs pairs = __builtin_convertvector((eight_bytes)htobe64(number), eight_pairs);
    /* Each byte becomes two, with its high digit at the lower address. */
    pairs = BYTE_ORDER == LITTLE_ENDIAN ? pairs >> 4 | pairs << 8 : pairs << 4 | pairs;
    byte_block digits = (byte_block)pairs & 15;
    digits += '0' + ((digits > 9) & ('a' - '0' - 10));
    memcpy(out, &digits, sizeof digits);
}

size_t slice_length_before(struct slice text, const char *stops)
{
    size_t length = 0;
    while (length < text.length && !strchr(stops, text.data[length]))
        length++;
    return length;
}
