/* Adds and removes pages. FTS5 writes a new segment whenever a row's id is lower than the last, so
 * the changes to its table wait for the commit, and are then made in the order of ids. */
#include <endian.h>
#include <stdlib.h>

#include "base/hash.h"
#include "cli/command.h"
#include "crawler/search/index_internal.h"
#include "crawler/search/terms.h"

/* Text beyond these sizes is not indexed. */
#define MAX_TITLE_BYTES 1024
#define MAX_BODY_BYTES (4 << 20)

struct stored_page {
    int64_t id; /* 0 if there is none */
    int64_t hash;
};

static struct slice cut_to(const struct text *text, size_t most)
{
    struct slice kept = {text_string(text), MIN(text->length, most)};
    while (kept.length > 0 && (kept.data[kept.length] & 0xc0) == 0x80)
        kept.length--;
    return kept;
}

static void bind_text(sqlite3_stmt *statement, int number, struct slice text)
{
    sqlite3_bind_text(statement, number, text.data, text.length, SQLITE_STATIC);
}

static bool find_page(struct index *index, struct slice url, struct stored_page *page)
{
    sqlite3_stmt *find = index_statement(index, "SELECT id, hash FROM pages WHERE url = ?1");
    if (!find)
        return false;
    bind_text(find, 1, url);
    int result = sqlite3_step(find);
    if (result == SQLITE_ROW)
        *page = (struct stored_page){sqlite3_column_int64(find, 0), sqlite3_column_int64(find, 1)};
    else if (result != SQLITE_DONE)
        return index_fail(index);
    sqlite3_reset(find);
    return true;
}

/* Call this before a page's text changes. Only the first call of a transaction counts. */
static bool note_change(struct index *index, int64_t id)
{
    static const char sql[] = "INSERT OR IGNORE INTO changes SELECT ?1, title, body "
                              "FROM (SELECT 1) LEFT JOIN texts ON id = ?1";
    return index_run(index, index_statement_for(index, sql, id));
}

static bool write_page(struct index *index, struct slice url, struct stored_page *page)
{
    sqlite3_stmt *write =
        index_statement_for(index, "REPLACE INTO pages VALUES (nullif(?1, 0), ?2, ?3)", page->id);
    if (!write)
        return false;
    bind_text(write, 2, url);
    sqlite3_bind_int64(write, 3, page->hash);
    if (!index_run(index, write))
        return false;
    page->id = sqlite3_last_insert_rowid(index->database);
    return true;
}

static bool write_text(struct index *index, int64_t id, struct slice title, struct slice body)
{
    sqlite3_stmt *write = index_statement_for(index, "REPLACE INTO texts VALUES (?1, ?2, ?3)", id);
    if (!write)
        return false;
    size_t size = ZSTD_compressBound(body.length);
    void *packed = malloc(size);
    ZSTD_CCtx_setParameter(index->compressor, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(index->compressor, ZSTD_c_checksumFlag, true);
    if (packed)
        size = ZSTD_compress2(index->compressor, packed, size, body.data, body.length);
    if (!packed || ZSTD_isError(size)) {
        free(packed);
        return print_error("out of memory");
    }
    bind_text(write, 2, title);
    sqlite3_bind_blob(write, 3, packed, size, free);
    return index_run(index, write);
}

bool index_read_text(struct index *index, sqlite3_stmt *row, int column, struct page_text *page)
{
    struct slice packed = index_column(row, column + 1);
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.length);
    if (size > MAX_BODY_BYTES)
        return index_fail_as_damaged(index);
    text_add(&page->title, index_column(row, column));
    if (page->title.failed || !text_reserve(&page->body, size))
        return print_error("out of memory");
    if (ZSTD_decompressDCtx(index->decompressor, page->body.data, size, packed.data,
                            packed.length) != size)
        return index_fail_as_damaged(index);
    page->body.length = size;
    page->body.data[size] = '\0';
    return true;
}

bool index_put(struct index *index, struct slice url, const struct page_text *page)
{
    struct slice title = cut_to(&page->title, MAX_TITLE_BYTES);
    struct slice body = cut_to(&page->body, MAX_BODY_BYTES);
    int64_t hash = hash_seeded(body, hash_bytes(title));
    struct stored_page stored = {0};
    if (!find_page(index, url, &stored))
        return false;
    if (stored.id != 0 && stored.hash == hash)
        return true;
    if (body.length < page->body.length)
        print_error("%.*s: only the first %d MiB of its text are indexed", SLICE_ARGS(url),
                    MAX_BODY_BYTES >> 20);
    stored.hash = hash;
    return write_page(index, url, &stored) && note_change(index, stored.id) &&
           write_text(index, stored.id, title, body);
}

bool index_delete(struct index *index, struct slice url)
{
    struct stored_page stored = {0};
    if (!find_page(index, url, &stored))
        return false;
    if (stored.id == 0)
        return true;
    return note_change(index, stored.id) &&
           index_run(index,
                     index_statement_for(index, "DELETE FROM pages WHERE id = ?1", stored.id)) &&
           index_run(index,
                     index_statement_for(index, "DELETE FROM texts WHERE id = ?1", stored.id));
}

/* Runs `sql` with the id in `row`, and the terms of the text that starts at `column`. */
static bool change_terms(struct index *index, const char *sql, sqlite3_stmt *row, int column,
                         size_t *length)
{
    struct page_text page = {0};
    struct page_terms terms = {0};
    sqlite3_stmt *change = index_statement_for(index, sql, sqlite3_column_int64(row, 0));
    bool is_done = change && index_read_text(index, row, column, &page) &&
                   (terms_of_page(text_slice(&page.title), text_slice(&page.body), &terms) ||
                    print_error("out of memory"));
    for (int i = 0; i < COLUMN_TOTAL && is_done; i++)
        bind_text(change, 2 + i, text_slice(&terms.columns[i]));
    is_done = is_done && index_run(index, change);
    *length = terms.length;
    terms_free(&terms);
    page_text_free(&page);
    return is_done;
}

static bool write_length_entry(struct index *index, int64_t id, uint32_t entry)
{
    int64_t block = id / LENGTHS_PER_BLOCK;
    sqlite3_stmt *add = index_statement_for(
        index, "INSERT OR IGNORE INTO lengths VALUES (?1, zeroblob(?2))", block);
    if (!add)
        return false;
    sqlite3_bind_int(add, 2, LENGTHS_BLOCK_SIZE);
    if (!index_run(index, add))
        return false;
    sqlite3_blob *entries = NULL;
    entry = htole32(entry);
    int result =
        sqlite3_blob_open(index->database, "main", "lengths", "entries", block, true, &entries);
    if (result == SQLITE_OK)
        result = sqlite3_blob_write(entries, &entry, sizeof entry,
                                    id % LENGTHS_PER_BLOCK * sizeof entry);
    bool is_written = result == SQLITE_OK || index_fail(index);
    sqlite3_blob_close(entries);
    return is_written;
}

static bool apply_change(struct index *index, sqlite3_stmt *row)
{
    static const char remove[] = "INSERT INTO terms (terms, rowid, title, body, counts) "
                                 "VALUES ('delete', ?1, ?2, ?3, ?4)";
    static const char add[] = "INSERT INTO terms (rowid, title, body, counts) "
                              "VALUES (?1, ?2, ?3, ?4)";
    size_t length = 0;
    bool was_present = sqlite3_column_type(row, 1) != SQLITE_NULL;
    bool is_present = sqlite3_column_type(row, 3) != SQLITE_NULL;
    return (!was_present || change_terms(index, remove, row, 1, &length)) &&
           (!is_present || change_terms(index, add, row, 3, &length)) &&
           write_length_entry(index, sqlite3_column_int64(row, 0), is_present ? length + 1 : 0);
}

bool index_commit(struct index *index)
{
    sqlite3_stmt *changes =
        index_statement(index, "SELECT id, changes.title, changes.body, texts.title, texts.body "
                               "FROM changes LEFT JOIN texts USING (id) ORDER BY id");
    if (!changes)
        return false;
    int result;
    while ((result = sqlite3_step(changes)) == SQLITE_ROW) {
        if (!apply_change(index, changes))
            return false;
    }
    return (result == SQLITE_DONE || index_fail(index)) &&
           index_execute(index, "DELETE FROM changes; COMMIT; BEGIN IMMEDIATE");
}
