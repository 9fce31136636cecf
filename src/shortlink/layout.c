#include "shortlink/layout.h"

#include <ctype.h>

#include "shortlink/code.h"

#define SEPARATORS ",;\t|"
#define MAX_TITLE_ROWS 100

/* The result of reading the start of the file with one separator. */
struct layout_guess {
    struct layout layout;
    struct csv links; /* at the first row of links */
    size_t cells;     /* in the row that gave the layout; 0 if none did */
    const char *header_fault;
    size_t header_fault_line;
};

/* Ignores case, spaces, hyphens and underscores, so that "Old URL", "old_url" and "oldUrl" all
 * match. */
static bool is_named(struct slice cell, struct slice name)
{
    size_t matched = 0;
    for (size_t i = 0; i < cell.length; i++) {
        if (is_one_of(cell.data[i], " _-"))
            continue;
        if (matched == name.length || tolower((unsigned char)cell.data[i]) != name.data[matched++])
            return false;
    }
    return matched == name.length;
}

/* Finds a column by any of the comma-separated `names`, and prefers the earlier names. */
static size_t column_named(const struct csv_row *row, const char *names, bool *is_repeated)
{
    size_t column = NO_COLUMN;
    for (struct slice rest = slice_of(names); rest.length > 0 && column == NO_COLUMN;) {
        struct slice name = slice_split(&rest, ',');
        for (size_t i = 0; i < row->count; i++) {
            if (!is_named(row->fields[i], name))
                continue;
            *is_repeated |= column != NO_COLUMN;
            column = i;
        }
    }
    return column;
}

/* A header with several columns must name the codes, or generated codes would silently replace
 * them. */
static void try_as_header(const struct csv_row *row, const struct csv *after,
                          struct layout_guess *guess)
{
    bool is_repeated = false;
    struct layout layout = {
        column_named(row, "code,from,source,old,oldurl,path,slug", &is_repeated),
        column_named(row, "to,target,destination,new,newurl,url", &is_repeated),
        column_named(row, "hits", &is_repeated), row->count, row->text};
    const char *fault = NULL;
    if (layout.code == NO_COLUMN && layout.url == NO_COLUMN)
        return;
    if (layout.url == NO_COLUMN)
        fault = "the header names no column of URLs; call that column url";
    else if (layout.code == NO_COLUMN && row->count > 1)
        fault = "the header names no column of codes; call that column code, or keep only url";
    else if (is_repeated)
        fault = "the header has the same name for two columns; rename the one to be ignored";
    if (fault) {
        guess->header_fault = fault;
        guess->header_fault_line = row->line;
    } else if (guess->cells == 0 || layout.width > guess->layout.width) {
        *guess = (struct layout_guess){layout, *after, .cells = row->cells};
    }
}

static bool could_be_one_url(const struct csv_row *row)
{
    return slice_length_before(row->text, " \t\"") == row->text.length;
}

/* Without a header, a third column is not interpreted, since it could be a status or a count of
 * hits. */
static void try_as_link(const struct csv_row *row, const struct csv *before,
                        struct layout_guess *guess)
{
    struct layout layout = {.hits = NO_COLUMN, .width = MIN(row->count, 2)};
    if (row->count >= 2 && is_web_url(row->fields[1]))
        layout.url = 1;
    else if (is_web_url(row->fields[0]) && (row->count == 1 || !could_be_one_url(row)))
        layout.code = row->count == 1 ? NO_COLUMN : 1;
    else
        return;
    *guess = (struct layout_guess){layout, *before, .cells = row->cells};
}

/* A row with a URL in a cell of its own is never a comment, so that no link is dropped. */
static bool is_comment(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++) {
        if (is_web_url(row->fields[i]))
            return false;
    }
    return !row->fault && slice_starts_with(row->fields[0], "#");
}

static bool is_excel_hint(const struct csv_row *row)
{
    struct slice cell = row->fields[0];
    return row->line == 1 && row->count == 1 && cell.length <= strlen("sep=;") &&
           slice_is_any_case((struct slice){cell.data, MIN(cell.length, 4)}, "sep=");
}

/* Rows are skipped as a title only if a header follows them. Otherwise they may be mistyped
 * links. */
static struct layout_guess try_separator(struct csv csv, struct arena *arena)
{
    struct layout_guess guess = {0};
    struct csv_row row;
    size_t titles = 0;
    for (struct csv before = csv;
         titles < MAX_TITLE_ROWS && csv_read(&csv, arena, &row) && !row.fault; before = csv) {
        if (is_comment(&row) || is_excel_hint(&row))
            continue;
        if (memmem(row.text.data, row.text.length, "://", 3)) {
            if (titles == 0)
                try_as_link(&row, &before, &guess);
            break;
        }
        try_as_header(&row, &csv, &guess);
        titles++;
    }
    return guess;
}

static void explain_first_row(struct csv csv, struct arena *arena, struct text *errors)
{
    struct csv_row row;
    while (csv_read(&csv, arena, &row)) {
        if (is_comment(&row) || is_excel_hint(&row))
            continue;
        text_printf(errors, "line %zu: %s\n", row.line,
                    row.fault ? row.fault
                              : "this is neither a header nor a code and an http or https URL; "
                                "start a title with #, name the columns in a header such as "
                                "code,url, and separate them with commas, semicolons or tabs");
        return;
    }
    text_add_string(errors, "the file is empty; give it rows of code,url\n");
}

/* Chooses the separator that gives a valid header or first link with the most columns. */
bool layout_find(struct slice text, struct layout *layout, struct csv *csv, struct text *errors)
{
    struct arena arena = {0};
    struct layout_guess best = {0};
    for (const char *separator = SEPARATORS; *separator; separator++) {
        struct layout_guess guess = try_separator((struct csv){text, *separator, 0}, &arena);
        if (guess.cells > best.cells || (best.cells == 0 && !best.header_fault))
            best = guess;
    }
    if (best.cells == 0 && best.header_fault)
        text_printf(errors, "line %zu: %s\n", best.header_fault_line, best.header_fault);
    else if (best.cells == 0)
        explain_first_row((struct csv){text, ',', 0}, &arena, errors);
    arena_free(&arena);
    *layout = best.layout;
    *csv = best.links;
    return best.cells > 0;
}

/* No code or URL starts with #, but a cell of another column may. */
bool layout_skips(const struct layout *layout, const struct csv_row *row)
{
    if (row->fault)
        return false;
    return slice_equal_any_case(row->text, layout->header) ||
           (is_comment(row) && (row->count == 1 || layout->code == 0 || layout->url == 0));
}

/* A part that contains one of =&?# is taken to belong to the URL, as in /a;jsessionid=1. */
char layout_ambiguous_separator(const struct layout *layout, const struct csv_row *row)
{
    if (layout->width > 1 || layout->header.length > 0 || slice_starts_with(row->text, "\""))
        return '\0';
    struct slice rest = row->fields[0];
    rest = slice_from(rest, slice_length_before(rest, SEPARATORS));
    while (rest.length > 0) {
        char separator = rest.data[0];
        rest = slice_from(rest, 1);
        struct slice part = {rest.data, slice_length_before(rest, SEPARATORS)};
        if (slice_length_before(part, "=&?#") == part.length)
            return separator;
        rest = slice_from(rest, part.length);
    }
    return '\0';
}
