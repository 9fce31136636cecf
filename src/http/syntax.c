#include "http/syntax.h"

#include <endian.h>

static const bool in_token[256] = {
    ['0' ... '9'] = 1,  ['A' ... 'Z'] = 1, ['a' ... 'z'] = 1, ['!'] = 1,
    ['#' ... '\''] = 1, ['*'] = 1,         ['+'] = 1,         ['-'] = 1,
    ['.'] = 1,          ['^' ... '`'] = 1, ['|'] = 1,         ['~'] = 1,
};

size_t http_token_length(struct slice bytes)
{
    size_t length = 0;
    while (length < bytes.length && in_token[(unsigned char)bytes.data[length]])
        length++;
    return length;
}

#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Subtracting borrows into the top bit of any byte that is too small. The borrow may also mark
 * later bytes, so only the first mark is exact. */
static uint64_t mark_bytes_below(uint64_t word, unsigned char lowest)
{
    return (word - EACH_BYTE(lowest)) & ~word & EACH_BYTE(0x80);
}

static size_t length_from(struct slice bytes, unsigned char lowest)
{
    size_t length = 0;
    for (uint64_t word; length + sizeof word <= bytes.length; length += sizeof word) {
        memcpy(&word, bytes.data + length, sizeof word);
        word = le64toh(word);
        uint64_t marks =
            mark_bytes_below(word, lowest) | mark_bytes_below(word ^ EACH_BYTE(0x7f), 1);
        if (marks)
            return length + __builtin_ctzll(marks) / 8;
    }
    while (length < bytes.length && (unsigned char)bytes.data[length] >= lowest &&
           bytes.data[length] != 0x7f)
        length++;
    return length;
}

size_t http_value_length(struct slice bytes)
{
    size_t length = length_from(bytes, ' ');
    while (length < bytes.length && bytes.data[length] == '\t')
        length += 1 + length_from(slice_from(bytes, length + 1), ' ');
    return length;
}

size_t http_target_length(struct slice bytes)
{
    return length_from(bytes, '!');
}
