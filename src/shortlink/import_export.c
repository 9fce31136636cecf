#include "shortlink/import_export.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "shortlink/code.h"
#include "shortlink/layout.h"

#define MAX_ERRORS_SHOWN 20

static struct slice cell(const struct csv_row *row, size_t column)
{
    return column < row->count && row->fields[column].length > 0 ? row->fields[column]
                                                                 : slice_of("");
}

static bool read_row(const struct csv_row *row, const struct layout *layout,
                     struct link_batch *batch, struct text *errors)
{
    uint64_t hits = 0;
    struct slice digits = cell(row, layout->hits);
    char separator = layout_ambiguous_separator(layout, row);
    if (row->fault)
        text_printf(errors, "%s\n", row->fault);
    else if (separator)
        text_printf(errors,
                    "this may be a URL and then a code, or one URL with a '%c' in it; start the "
                    "file with the header url%ccode, or put the URL in double quotes\n",
                    separator, separator);
    else if (row->count > layout->width)
        text_printf(errors,
                    "there are %zu columns, not %zu; quote a URL that holds the separator, or name "
                    "every column in a header such as code,url,hits\n",
                    row->count, layout->width);
    else if (digits.length > 0 && !slice_to_number(digits, &hits))
        link_report_error("count of hits", digits, "is not a whole number; use only digits",
                          errors);
    else
        return link_batch_add(batch, cell(row, layout->code), cell(row, layout->url), hits, errors);
    return false;
}

bool links_read_csv(struct slice text, struct link_batch *batch, struct text *errors)
{
    struct csv csv;
    struct layout layout;
    if (!layout_find(text, &layout, &csv, errors))
        return false;
    struct arena arena = {0};
    struct text row_error = {0};
    size_t wrong = 0;
    for (struct csv_row row; !arena.failed && csv_read(&csv, &arena, &row);) {
        if (layout_skips(&layout, &row))
            continue;
        text_clear(&row_error);
        if (!read_row(&row, &layout, batch, &row_error) && ++wrong <= MAX_ERRORS_SHOWN)
            text_printf(errors, "line %zu: %s", row.line, text_string(&row_error));
    }
    if (wrong > MAX_ERRORS_SHOWN)
        text_printf(errors, "and %zu more\n", wrong - MAX_ERRORS_SHOWN);
    text_free(&row_error);
    arena_free(&arena);
    return wrong == 0;
}

typedef void row_writer(const struct short_link *link, struct text *scratch, struct text *out);

static void write_in_order(const struct link_index *index, row_writer *write, struct text *out)
{
    struct link_list links = link_index_sort(index);
    out->failed |= !links.items;
    struct text scratch = {0};
    ARRAY_EACH (link, links) {
        text_clear(&scratch);
        write(*link, &scratch, out);
        out->failed |= scratch.failed;
    }
    text_free(&scratch);
    free(links.items);
}

/* A spreadsheet would take =1+1 for a formula and 007 for a number. A slash before the code stops
 * both, and means nothing to an import. */
static void write_csv_row(const struct short_link *link, struct text *code, struct text *out)
{
    if (!isalpha((unsigned char)link->bytes[0]))
        text_add_string(code, "/");
    code_write(short_link_code(link), code);
    csv_write_field(text_slice(code), out);
    text_add_string(out, ",");
    csv_write_field(short_link_url(link), out);
    text_printf(out, ",%" PRIu64 "\n", link->hits);
}

void links_write_csv(const struct link_index *index, struct text *out)
{
    text_add_string(out, "code,url,hits\n");
    write_in_order(index, write_csv_row, out);
}

/* The columns have fixed widths, so that one long code does not pad a million rows. */
static void write_list_row(const struct short_link *link, struct text *code, struct text *out)
{
    code_write(short_link_code(link), code);
    text_printf(out, "%-24s %10" PRIu64 "  %.*s\n", text_string(code), link->hits,
                SLICE_ARGS(short_link_url(link)));
}

void links_write_list(const struct link_index *index, struct text *out)
{
    text_printf(out, "%-24s %10s  %s\n", "CODE", "HITS", "URL");
    write_in_order(index, write_list_row, out);
}
