#include "shortlink/csv.h"

#include <csv.h>

#include "base/text_file.h"
#include "base/utf8.h"

#define STRICT (CSV_STRICT | CSV_STRICT_FINI)

static void add_field(void *bytes, size_t length, void *context)
{
    struct csv_row *row = context;
    struct slice field = text_file_trim((struct slice){bytes, length});
    if (++row->cells > CSV_MAX_FIELDS && field.length > 0) {
        row->fault = "there are over 64 columns; keep only code and url";
    } else if (field.length > 0) {
        row->count = row->cells;
        row->fields[row->count - 1] = ARENA_JOIN(row->arena, field);
    }
}

/* Strict mode stops at two things. A quote inside an unquoted field is passed in again as plain
 * text. Text after a closing quote is a fault, unless it is only invisible spaces. */
static void parse_line(struct csv_parser *parser, struct slice line, struct csv_row *row)
{
    const char ends[] = {(char)csv_get_delim(parser), '\r', '\n', '\0'};
    while (!row->fault) {
        line = slice_from(line, csv_parse(parser, line.data, line.length, add_field, NULL, row));
        if (line.length == 0)
            return;
        struct slice stray = {line.data, parser->quoted ? slice_length_before(line, ends) : 1};
        csv_set_opts(parser, 0);
        if (csv_error(parser) != CSV_EPARSE ||
            (!parser->quoted && csv_parse(parser, "\"", 1, NULL, NULL, NULL) != 1))
            row->fault = "out of memory";
        else if (parser->quoted && (stray.length == 0 || text_file_trim(stray).length > 0))
            row->fault = "text follows a closing quote; double the quotes within a field";
        csv_set_opts(parser, STRICT);
        line = slice_from(line, stray.length);
    }
}

/* Returns the next line, including its line ending. */
static struct slice take_line(struct csv *csv)
{
    const char *start = csv->rest.data;
    while (csv->rest.length > 0 && !is_one_of(csv->rest.data[0], "\r\n"))
        csv->rest = slice_from(csv->rest, 1);
    csv->rest =
        slice_from(csv->rest, slice_starts_with(csv->rest, "\r\n") ? 2 : csv->rest.length > 0);
    csv->lines_passed++;
    return slice_between(start, csv->rest.data);
}

/* libcsv neither counts lines nor pauses after a row, so it is given one line at a time. */
static void read_row(struct csv *csv, struct csv_row *row)
{
    struct csv_parser parser;
    csv_init(&parser, STRICT); /* fails only for NULL */
    csv_set_delim(&parser, csv->delimiter);
    const char *start = csv->rest.data;
    csv->rest = utf8_skip_bom(csv->rest); /* concatenated files have a BOM in the middle */
    do {
        struct slice line = take_line(csv);
        csv_set_blk_size(&parser, csv->rest.data - start); /* so that a long field grows quickly */
        parse_line(&parser, line, row);
    } while (parser.quoted && csv->rest.length > 0 && !row->fault);
    if (!row->fault && csv_fini(&parser, add_field, NULL, row) != 0)
        row->fault = "a quote is never closed; close it";
    csv_free(&parser);
    row->text = text_file_trim(slice_between(start, csv->rest.data));
}

bool csv_read(struct csv *csv, struct arena *arena, struct csv_row *row)
{
    arena_free(arena);
    *row = (struct csv_row){.arena = arena};
    while (csv->rest.length > 0 && row->count == 0 && !row->fault) {
        row->line = csv->lines_passed + 1;
        row->cells = 0;
        read_row(csv, row);
    }
    if (arena->failed)
        row->fault = "out of memory";
    if (row->fault)
        csv->rest.length = 0;
    return row->count > 0 || row->fault;
}

/* libcsv quotes whatever it writes, so only the fields that need quotes go through it. */
void csv_write_field(struct slice field, struct text *out)
{
    if (slice_length_before(field, ",;\"\t\r\n") == field.length) {
        text_add(out, field);
        return;
    }
    size_t size = csv_write(NULL, 0, field.data, field.length);
    text_add_repeated(out, '"', size);
    if (!out->failed)
        csv_write(out->data + out->length - size, size, field.data, field.length);
}
