#include "shortlink/import_export.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "shortlink/code.h"
#include "shortlink/layout.h"

#define MAX_ERRORS_SHOWN 20
#define REMOVED_COMMENT "# removed: "

/* With a counter, rows that have no code wait for a second pass. Otherwise one might be given a
 * code that a later row names. */
enum pass {
    PASS_ALL,
    PASS_CHOSEN,
    PASS_GENERATED,
};

struct import {
    struct link_batch *batch;
    struct layout layout;
    enum pass pass;
    size_t waiting; /* rows left for the second pass */
};

static struct slice cell(const struct csv_row *row, size_t column)
{
    return column < row->count && row->fields[column].length > 0 ? row->fields[column]
                                                                 : slice_of("");
}

static bool add_row(struct import *import, const struct csv_row *row, uint64_t hits,
                    struct text *errors)
{
    struct slice code = cell(row, import->layout.code);
    struct slice url = cell(row, import->layout.url);
    if (import->pass == PASS_GENERATED && code.length > 0)
        return true;
    if (import->pass != PASS_CHOSEN || code.length > 0)
        return link_batch_add(import->batch, code, url, hits, errors);
    /* The URL is checked now, so that errors come in the order of their lines. */
    const char *fault = target_normalise(&url, row->arena);
    if (fault)
        link_report_error("URL", url, fault, errors);
    import->waiting++;
    return !fault;
}

/* The code in a comment that an export wrote for a removed one, or an empty slice. */
static struct slice removed_code(const struct csv_row *row)
{
    if (row->fault || row->count != 1 || !slice_starts_with(row->fields[0], REMOVED_COMMENT))
        return slice_of("");
    struct slice code = slice_from(row->fields[0], strlen(REMOVED_COMMENT));
    return is_counter_code(code) ? code : slice_of("");
}

static bool read_link(struct import *import, const struct csv_row *row, struct text *errors)
{
    const struct layout *layout = &import->layout;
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
        return add_row(import, row, hits, errors);
    return false;
}

/* Starts from the top of `text`, since comments may come before the rows of links. */
static bool read_rows(struct import *import, struct slice text, const struct csv *links,
                      struct text *errors)
{
    struct csv csv = {text, .delimiter = links->delimiter};
    struct arena arena = {0};
    struct text row_error = {0};
    size_t wrong = 0;
    for (struct csv_row row; !arena.failed && csv_read(&csv, &arena, &row);) {
        text_clear(&row_error);
        struct slice removed = removed_code(&row);
        bool is_read = true;
        if (removed.length > 0)
            is_read = link_batch_add_removed(import->batch, removed, &row_error);
        else if (row.line > links->lines_passed && !layout_skips(&import->layout, &row))
            is_read = read_link(import, &row, &row_error);
        if (!is_read && ++wrong <= MAX_ERRORS_SHOWN)
            text_printf(errors, "line %zu: %s", row.line, text_string(&row_error));
    }
    if (wrong > MAX_ERRORS_SHOWN)
        text_printf(errors, "and %zu more\n", wrong - MAX_ERRORS_SHOWN);
    text_free(&row_error);
    arena_free(&arena);
    return wrong == 0;
}

bool links_read_csv(struct slice text, struct link_batch *batch, struct text *errors)
{
    struct csv links;
    struct import import = {
        batch, .pass = uses_counter(batch->table, batch->rules.codes) ? PASS_CHOSEN : PASS_ALL};
    if (!layout_find(text, &import.layout, &links, errors) ||
        !read_rows(&import, text, &links, errors))
        return false;
    import.pass = PASS_GENERATED;
    return import.waiting == 0 || read_rows(&import, text, &links, errors);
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

/* Whether a spreadsheet may read the code as a truth value, or as a date such as Mar1 or Okt12. */
static bool is_word_with_a_value(struct slice code)
{
    size_t letters = slice_length_before(code, "0123456789");
    return slice_is_any_case(code, "true") || slice_is_any_case(code, "false") ||
           (letters >= strlen("Mar") && slice_to_number(slice_from(code, letters), &(uint64_t){0}));
}

/* A counter comes to such words by itself. */
static void write_counted_row(const struct short_link *link, struct text *code, struct text *out)
{
    if (is_counter_code(short_link_code(link)) && is_word_with_a_value(short_link_code(link)))
        text_add_string(code, "/");
    write_csv_row(link, code, out);
}

static void write_removed_row(const struct short_link *link, struct text *scratch UNUSED,
                              struct text *out)
{
    text_printf(out, REMOVED_COMMENT "%.*s\n", SLICE_ARGS(short_link_code(link)));
}

void links_write_csv(const struct link_contents *table, enum link_codes codes, struct text *out)
{
    bool has_counter = uses_counter(table, codes);
    text_add_string(out, "code,url,hits\n");
    write_in_order(&table->links, has_counter ? write_counted_row : write_csv_row, out);
    if (has_counter)
        write_in_order(&table->removed, write_removed_row, out);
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
