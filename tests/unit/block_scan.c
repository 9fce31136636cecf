#include "base/block_scan.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/text.h"
#include "unit.h"

TEST(a_scan_stops_at_the_first_marked_byte_wherever_it_is)
{
    char bytes[3 * sizeof(byte_block)];
    for (size_t length = sizeof(byte_block); length <= sizeof bytes; length++) {
        for (size_t place = 0; place < length; place++) {
            for (int byte = 0; byte < 256; byte++) {
                memset(bytes, 'a', sizeof bytes);
                bytes[place] = bytes[length - 1] = (char)byte;
                bool is_marked = byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
                HOLDS(block_scan((struct slice){bytes, length}, needs_escape_in_quotes) ==
                      (is_marked ? place : length));
            }
        }
    }
}

TEST(numbers_are_written_as_printf_writes_them)
{
    struct random random = {1};
    struct text text = {0};
    for (unsigned round = 0; round < 5000; round++) {
        uint64_t number = round == 0 ? UINT64_MAX : random_next(&random) >> round % 64;
        int width = (int)(round % 5);
        char hex[16];
        char expected[128];
        write_hex(number, hex);
        text_clear(&text);
        text_add(&text, (struct slice){hex, sizeof hex});
        text_add_number(&text, number, 10, width);
        text_add_number(&text, number, 16, width);
        text_add_thousandths(&text, number);
        snprintf(expected, sizeof expected,
                 "%016" PRIx64 "%0*" PRIu64 "%0*" PRIx64 "%" PRIu64 ".%03" PRIu64, number, width,
                 number, width, number, number / 1000, number % 1000);
        HOLDS(slice_is(text_slice(&text), expected));
    }
    text_free(&text);
}
