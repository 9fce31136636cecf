/* What the files that open, write and query an index share. */
#pragma once

#include <limits.h>
#include <zstd.h>

#include "crawler/search/checksums.h"
#include "crawler/search/index.h"
#include "crawler/search/statements.h"

/* Every search needs the length of every page, so a row of the table `lengths` holds many, for
 * consecutive ids from 0. An entry is 32 bits, little-endian: the page's count of tokens plus one,
 * or 0 if no page has that id. */
#define LENGTHS_PER_BLOCK 1000
#define LENGTHS_BLOCK_SIZE (LENGTHS_PER_BLOCK * (int)sizeof(uint32_t))

struct index {
    const char *name; /* as the operator gave it */
    char path[PATH_MAX];
    int fd; /* holds a crawl's lock */
    sqlite3 *database;
    struct checksums checksums;
    fts5_api *fts5;
    bool is_writing;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct statements statements;
};

/* Prints that the file is damaged, and returns false. */
bool index_fail_as_damaged(const struct index *index);

bool index_execute(struct index *index, const char *sql);

/* Returns a statement that is ready to be bound, or NULL. `sql` must be a string literal. */
sqlite3_stmt *index_statement(struct index *index, const char *sql);

/* Runs a statement that returns no rows. `statement` may be NULL, after a failure. */
bool index_run(struct index *index, sqlite3_stmt *statement);

/* Like index_statement, with `id` bound to ?1. */
sqlite3_stmt *index_statement_for(struct index *index, const char *sql, int64_t id);

struct slice index_column(sqlite3_stmt *row, int column);

/* Fills an empty `page` from a row that has a title in `column`, and a stored body after it. */
bool index_read_text(struct index *index, sqlite3_stmt *row, int column, struct page_text *page);
