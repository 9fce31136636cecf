/* Fuzzes the CSV reader. A row that is written out must read back the same. */
#include "shortlink/csv.h"

#include "support/fuzz.h"

static void check_round_trip(const struct csv_row *row, struct arena *arena)
{
    struct text *line = new_text(arena);
    for (size_t i = 0; i < row->count; i++) {
        text_add_string(line, i > 0 ? "," : "");
        csv_write_field(row->fields[i], line);
    }
    struct csv csv = {exact_copy(text_slice(line), arena), .delimiter = ','};
    struct csv_row again;
    struct arena fields = {0};
    HOLDS(csv_read(&csv, &fields, &again) && !again.fault && again.count == row->count);
    for (size_t i = 0; i < row->count; i++)
        HOLDS(slice_equal(again.fields[i], row->fields[i]));
    arena_free(&fields);
}

void fuzz(struct slice input, struct arena *arena)
{
    for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
        struct csv csv = {input, .delimiter = *delimiter};
        size_t last_line = 0;
        struct arena fields = {0};
        for (struct csv_row row; csv_read(&csv, &fields, &row) && !row.fault;
             last_line = row.line) {
            HOLDS(row.count > 0 && row.count <= CSV_MAX_FIELDS && row.line > last_line);
            check_round_trip(&row, arena);
        }
        arena_free(&fields);
    }
}
