#include "observe/grid.h"

#include <assert.h>

#include "base/utf8.h"

void grid_add(struct grid *grid, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&grid->cells, format, arguments);
    va_end(arguments);
    text_add_string(&grid->cells, "\t");
}

void grid_add_text(struct grid *grid, const char *string)
{
    text_add_printable(&grid->cells, slice_of(string));
    text_add_string(&grid->cells, "\t");
}

static void add_row(const struct grid *grid, const size_t *widths, struct slice *cells,
                    struct text *out)
{
    size_t gap = 0; /* written only before a cell, so that no line ends in spaces */
    for (size_t column = 0; grid->alignment[column]; column++) {
        struct slice cell = slice_split(cells, '\t');
        size_t padding = widths[column] - utf8_count(cell);
        size_t before = grid->alignment[column] == 'r' ? padding : 0;
        gap += before;
        if (cell.length > 0) {
            text_add_repeated(out, ' ', gap);
            text_add(out, cell);
            gap = 0;
        }
        gap += padding - before + 2;
    }
    text_add_string(out, "\n");
}

void grid_finish(struct grid *grid, struct text *out)
{
    size_t columns = strlen(grid->alignment);
    assert(columns > 0 && columns <= GRID_MAX_COLUMNS);
    size_t widths[GRID_MAX_COLUMNS] = {0};
    struct slice cells = text_slice(&grid->cells);
    for (size_t i = 0; cells.length > 0; i++) {
        size_t width = utf8_count(slice_split(&cells, '\t'));
        widths[i % columns] = MAX(widths[i % columns], width);
    }
    for (cells = text_slice(&grid->cells); cells.length > 0;)
        add_row(grid, widths, &cells, out);
    out->failed |= grid->cells.failed;
    text_free(&grid->cells);
}
