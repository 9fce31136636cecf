#include "base/text_file.h"

#include "unit.h"

static const struct slice encodings[] = {
    BYTES("a\xc3\xa9"),
    BYTES("\xef\xbb\xbf"
          "a\xc3\xa9"),
    BYTES("\xff\xfe"
          "a\0\xe9\0"),
    BYTES("\xfe\xff\0a\0\xe9"),
};

TEST_EACH(each_encoding_decodes_to_the_same_text, encodings)
{
    struct text text = {0};
    text_add(&text, encodings[_i]);
    ck_assert_ptr_null(text_file_decode(&text));
    ck_assert_str_eq(text_string(&text), "a\xc3\xa9");
    text_free(&text);
}

static const struct {
    struct slice bytes;
    const char *cause;
} undecodable[] = {
    {BYTES("PK\3\4\0\0"), "NUL"},
    {BYTES("one\nt\0w\0o\0"), "NUL"},
    {BYTES("\xff\xfex\0y"), "UTF-16"},
    {BYTES("a\0\xe9\0"), "UTF-16 with no byte order mark"},
    {BYTES("\xff\xfe\0\0a\0\0\0\xe9\0\0\0"), "UTF-32"},
};

TEST_EACH(what_is_not_text_is_refused_with_the_cause, undecodable)
{
    struct text text = {0};
    text_add(&text, undecodable[_i].bytes);
    const char *fault = text_file_decode(&text);
    ck_assert(fault && strstr(fault, undecodable[_i].cause));
    text_free(&text);
}

TEST(every_kind_of_line_end_ends_one_line)
{
    struct slice rest = SLICE("x\nx\r\nx\rx\xc2\x85x\u2028x");
    for (int i = 0; i < 6; i++) {
        struct slice line = text_file_take_line(&rest);
        ASSERT_SLICE(line, "x");
    }
    ck_assert_uint_eq(rest.length, 0);
}

TEST(invisible_spaces_are_trimmed_only_from_the_ends)
{
    ASSERT_SLICE(text_file_trim(slice_of("\ufeff \u00a0x\u00a0\u00e0\u200b\t")), "x\u00a0\u00e0");
    ASSERT_SLICE(text_file_trim(slice_of("\u00a0")), "");
}
