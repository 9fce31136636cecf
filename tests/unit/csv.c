#include "shortlink/csv.h"

#include "unit.h"

/* Each row is shown as its line number, then its fields in brackets or the start of its fault. */
static const struct {
    const char *name;
    char delimiter;
    const char *text;
    const char *rows;
} cases[] = {
    {"stray quotes", ',', "5\" disk,a\"\"b\"\nc", "1[5\" disk][a\"\"b\"] 2[c] "},
    {"spaces around quotes", ',', " \"a\" , \"b\" ", "1[a][b] "},
    {"no-break spaces after quotes", ',', "\"a\"\u00a0,\"b\"\u00a0\n\"c\"\u00a0", "1[a][b] 2[c] "},
    {"empty cells between tabs", '\t', "\ta\t\t\"b\"\t\tc", "1[][a][][b][][c] "},
    {"every line end", ',', "a\r\n\r\nb\r\rc\n\nd", "1[a] 3[b] 5[c] 7[d] "},
    {"line ends in quotes", ',', "\"a\r\n\nb\",c\r\nd", "1[a\r\n\nb][c] 4[d] "},
    {"a doubled quote before a line end", ',', "\"a\"\"\nb\"\nc", "1[a\"\nb] 3[c] "},
    {"empty rows", ',', ",,\n\"\"\n \na", "4[a] "},
    {"a file that is only a mark", ',', "\ufeff", ""},
    {"text after a closing quote", ',', "a\n\"b\" c\nd", "1[a] 2 text follows "},
    {"a quote after a closing quote", ',', "\"a\" \"b\"", "1 text follows "},
    {"an unclosed quote", ',', "a\n\"b\nc\n", "1[a] 2 a quote is n "},
};

TEST_EACH(rows_keep_their_fields_and_line_numbers, cases)
{
    struct csv csv = {slice_of(cases[_i].text), .delimiter = cases[_i].delimiter};
    struct arena arena = {0};
    struct text rows = {0};
    for (struct csv_row row; csv_read(&csv, &arena, &row); text_add_string(&rows, " ")) {
        text_printf(&rows, "%zu", row.line);
        if (row.fault)
            text_printf(&rows, " %.12s", row.fault);
        for (size_t i = 0; !row.fault && i < row.count; i++)
            text_printf(&rows, "[%s]", row.fields[i].length > 0 ? row.fields[i].data : "");
    }
    ck_assert_msg(strcmp(text_string(&rows), cases[_i].rows) == 0, "%s: %s", cases[_i].name,
                  text_string(&rows));
    text_free(&rows);
    arena_free(&arena);
}

TEST(only_empty_cells_may_follow_the_last_column)
{
    struct text text = {0};
    text_add_repeated(&text, ',', CSV_MAX_FIELDS - 1);
    text_add_string(&text, "last,,\n");
    text_add_repeated(&text, ',', CSV_MAX_FIELDS);
    text_add_string(&text, "over");
    struct csv csv = {text_slice(&text), .delimiter = ','};
    struct arena arena = {0};
    struct csv_row row;
    ck_assert(csv_read(&csv, &arena, &row) && !row.fault && row.count == CSV_MAX_FIELDS);
    ck_assert(csv_read(&csv, &arena, &row) && row.fault && strstr(row.fault, "over 64 columns"));
    text_free(&text);
    arena_free(&arena);
}
