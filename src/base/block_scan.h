/* Scans text 16 bytes at a time, with the compiler's vectors. Any thread may call these. */
#pragma once

#include <endian.h>

#include "base/macros.h"
#include "base/slice.h"

/* The bytes are signed, so those outside ASCII compare as less than any in it. */
typedef signed char byte_block __attribute__((vector_size(16)));

/* Returns how many bytes come before the first that `is_stop` marks. For text that is shorter than
 * a block it returns 0, so the caller goes on from there a byte at a time. */
static inline size_t block_scan(struct slice text, byte_block (*is_stop)(byte_block))
{
    if (text.length < sizeof(byte_block))
        return 0;
    size_t last = text.length - sizeof(byte_block);
    for (size_t offset = 0;; offset = MIN(offset + sizeof(byte_block), last)) {
        byte_block block;
        uint64_t marks[2];
        memcpy(&block, text.data + offset, sizeof block);
        block = is_stop(block);
        memcpy(marks, &block, sizeof marks);
        if ((marks[0] | marks[1]) != 0)
            return offset + (marks[0] != 0 ? __builtin_ctzll(le64toh(marks[0])) / 8
                                           : 8 + __builtin_ctzll(le64toh(marks[1])) / 8);
        if (offset == last)
            return text.length;
    }
}

/* Marks the bytes that cannot stand as they are between double quotes, in JSON or in a log. */
static inline byte_block needs_escape_in_quotes(byte_block block)
{
    return (block < ' ') | (block == 0x7f) | (block == '"') | (block == '\\');
}
