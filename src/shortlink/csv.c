#include "shortlink/csv.h"

#include "base/text_file.h"
#include "base/utf8.h"

static bool is_at(const struct csv *csv, char c)
{
    return csv->rest.length > 0 && csv->rest.data[0] == c;
}

static void advance(struct csv *csv)
{
    char passed = csv->rest.data[0];
    csv->rest = slice_from(csv->rest, 1);
    csv->lines_passed += passed == '\n' || (passed == '\r' && !is_at(csv, '\n'));
}

static bool take(struct csv *csv, char c)
{
    if (!is_at(csv, c))
        return false;
    advance(csv);
    return true;
}

static struct slice take_plain(struct csv *csv)
{
    const char *start = csv->rest.data;
    while (csv->rest.length > 0 && !is_at(csv, csv->delimiter) && !is_at(csv, '\r') &&
           !is_at(csv, '\n'))
        advance(csv);
    return text_file_trim(slice_between(start, csv->rest.data));
}

static struct slice undouble_quotes(struct slice field, struct arena *arena)
{
    char *copy = memchr(field.data, '"', field.length) ? arena_take(arena, field.length) : NULL;
    if (!copy)
        return field;
    size_t length = 0;
    for (size_t i = 0; i < field.length; i += field.data[i] == '"' ? 2 : 1)
        copy[length++] = field.data[i];
    return (struct slice){copy, length};
}

static struct slice take_quoted(struct csv *csv, struct arena *arena, const char **fault)
{
    const char *start = csv->rest.data;
    while (csv->rest.length > 0) {
        const char *end = csv->rest.data;
        if (!take(csv, '"')) {
            advance(csv);
        } else if (!take(csv, '"')) {
            if (take_plain(csv).length > 0)
                *fault = "text follows a closing quote; double the quotes within a field";
            return text_file_trim(undouble_quotes(slice_between(start, end), arena));
        }
    }
    *fault = "a quote is never closed; close it";
    return slice_of("");
}

static void read_fields(struct csv *csv, struct arena *arena, struct csv_row *row)
{
    const char *start = csv->rest.data;
    size_t column = 0;
    do {
        csv->rest = utf8_skip_bom(csv->rest); /* where two files were joined */
        while (take(csv, ' '))
            continue;
        struct slice field =
            take(csv, '"') ? take_quoted(csv, arena, &row->fault) : take_plain(csv);
        if (field.length > 0 && column >= CSV_MAX_FIELDS) {
            row->fault = "there are over 64 columns; keep only code and url";
        } else if (field.length > 0) {
            row->fields[column] = field;
            row->count = column + 1;
        }
        column++;
    } while (!row->fault && take(csv, csv->delimiter));
    row->cells = column;
    row->text = text_file_trim(slice_between(start, csv->rest.data));
    take(csv, '\r');
    take(csv, '\n');
}

bool csv_read(struct csv *csv, struct arena *arena, struct csv_row *row)
{
    *row = (struct csv_row){0};
    while (csv->rest.length > 0 && row->count == 0 && !row->fault) {
        row->line = csv->lines_passed + 1;
        read_fields(csv, arena, row);
    }
    if (arena->failed)
        row->fault = "out of memory";
    if (row->fault)
        csv->rest.length = 0;
    return row->count > 0 || row->fault;
}

void csv_write_field(struct slice field, struct text *out)
{
    bool is_quoted = false;
    for (size_t i = 0; i < field.length; i++)
        is_quoted |= strchr(",;\"\t\r\n", field.data[i]) != NULL;
    if (!is_quoted) {
        text_add(out, field);
        return;
    }
    text_add_string(out, "\"");
    for (size_t i = 0; i < field.length; i++)
        text_add_repeated(out, field.data[i], field.data[i] == '"' ? 2 : 1);
    text_add_string(out, "\"");
}
