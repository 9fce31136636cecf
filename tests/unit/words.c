#include "base/words.h"
#include "unit.h"

/* The expected text shows each word as "[word]". */
static void assert_words(const struct words *words, const char *expected)
{
    struct text text = {0};
    ARRAY_EACH (word, *words)
        text_printf(&text, "[%s]", *word);
    ck_assert_str_eq(text_string(&text), expected);
    text_free(&text);
}

static const char *const lines[][2] = {
    {"", ""},
    {"  show \t stats\r", "[show][stats]"},
    {"reset \"a  b\" \"\"", "[reset][a  b][]"},
    {"a\"b c\"d", "[ab cd]"},
    {"\"a\\\"b\\\\\" c\\d", "[a\"b\\][c\\d]"},
    {"a b c d e f g h i j k l m n o p", "[a][b][c][d][e][f][g][h][i][j][k][l][m][n][o][p]"},
    {"a b c d e f g h i j k l m n o p q", NULL},
    {"\"open", NULL},
    {"\"open\\\"", NULL},
    {"\"open\\", NULL},
};

TEST_EACH(a_line_is_split_at_blanks_outside_quotes, lines)
{
    struct arena arena = {0};
    struct words words;
    ck_assert(words_split(slice_of(lines[_i][0]), &arena, &words) == (lines[_i][1] != NULL));
    if (lines[_i][1])
        assert_words(&words, lines[_i][1]);
    arena_free(&arena);
}

static const char *const quoted[][2] = {
    {"", "[]"},
    {" a b ", "[ a b ]"},
    {"\" \\", "[\" \\]"},
    {"a\nreload", "[a reload]"},
};

TEST_EACH(an_added_word_reads_back_as_one_word_on_one_line, quoted)
{
    struct arena arena = {0};
    struct text line = {0};
    struct words words;
    words_add(&line, quoted[_i][0]);
    ck_assert(words_split(text_slice(&line), &arena, &words));
    assert_words(&words, quoted[_i][1]);
    text_free(&line);
    arena_free(&arena);
}

static const char *const commands[][2] = {
    {"limit api reset \"a b\"", "[api][a b]"},
    {"limit reset reset \"\"", "[reset][]"},
    {"limit api reset", NULL},
    {"limit api reset a b", NULL},
    {"limit api reset a \"\"", NULL},
    {"limit api resets a", NULL},
    {"", NULL},
};

TEST_EACH(words_match_a_pattern_only_one_for_one, commands)
{
    struct arena arena = {0};
    struct words words;
    struct words arguments;
    ck_assert(words_split(slice_of(commands[_i][0]), &arena, &words));
    ck_assert(words_match(&words, "limit NAME reset KEY", &arguments) == (commands[_i][1] != NULL));
    if (commands[_i][1])
        assert_words(&arguments, commands[_i][1]);
    arena_free(&arena);
}
