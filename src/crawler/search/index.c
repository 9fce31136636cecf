/* Opens and closes an index. At rest it is one file, which can be copied, or read from a read-only
 * folder. During a crawl it is in SQLite's WAL mode, so that searches and the crawl do not wait for
 * each other. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "crawler/search/index_internal.h"
#include "crawler/search/terms.h"

#define APPLICATION_ID 0x454b5358 /* "EKSX" */
#define FORMAT_VERSION 1
#define BUSY_TIMEOUT_MS 10000

/* `terms` keeps no text, so a page's terms are removed by making them again from `texts`. Its
 * columns are those of `enum column`. A body is compressed with zstd. For `lengths`, see
 * index_internal.h. `pgsz` lets a leaf of `terms` fit in one block beside its checksum. */
static const char schema[] =
    "CREATE TABLE pages (id INTEGER PRIMARY KEY, url TEXT NOT NULL UNIQUE, hash INTEGER NOT NULL);"
    "CREATE TABLE texts (id INTEGER PRIMARY KEY, title TEXT NOT NULL, body BLOB NOT NULL);"
    "CREATE TABLE lengths (block INTEGER PRIMARY KEY, entries BLOB NOT NULL);"
    "CREATE VIRTUAL TABLE terms USING fts5(title, body, counts, content='', columnsize=0,"
    "    tokenize=terms);"
    "INSERT INTO terms (terms, rank) VALUES ('hashsize', 8388608), ('automerge', 8),"
    "    ('pgsz', 4000);";

/* The start of an SQLite file: https://www.sqlite.org/fileformat.html#the_database_header. */
struct header {
    char magic[16];
    uint16_t page_size;
    uint8_t write_version; /* 2 in WAL mode */
    char other_fields[41];
    uint32_t user_version;
    uint32_t incremental_vacuum;
    uint32_t application_id;
};

bool index_fail_as_damaged(const struct index *index)
{
    return print_error("the index %s is damaged; remove it, and crawl again", index->name);
}

bool index_fail(const struct index *index)
{
    int code = sqlite3_errcode(index->database) & 0xff;
    int cause = sqlite3_system_errno(index->database);
    const char *message = sqlite3_errmsg(index->database);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return index_fail_as_damaged(index);
    /* The statements are fixed, so they fail in these ways only if the tables are not as made. */
    if (code == SQLITE_ERROR || code == SQLITE_CONSTRAINT)
        return print_error("the index %s is damaged (%s); remove it, and crawl again", index->name,
                           message);
    if (sqlite3_extended_errcode(index->database) == SQLITE_READONLY_DIRECTORY)
        message = "its folder is not writable";
    else if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause != 0)
        message = strerror(cause);
    return print_error("cannot use the index %s: %s", index->name, message);
}

static bool fail_with_errno(const struct index *index)
{
    return print_error("cannot open the index %s: %s", index->name, strerror(errno));
}

static bool fail_as_empty(const struct index *index)
{
    return print_error("the index %s is empty; fill it with 'evenkeel cache warm --index'",
                       index->name);
}

bool index_execute(struct index *index, const char *sql)
{
    return sqlite3_exec(index->database, sql, NULL, NULL, NULL) == SQLITE_OK || index_fail(index);
}

sqlite3_stmt *index_statement(struct index *index, const char *sql)
{
    sqlite3_stmt *statement = statements_get(&index->statements, index->database, sql);
    if (!statement)
        index_fail(index);
    return statement;
}

sqlite3_stmt *index_statement_for(struct index *index, const char *sql, int64_t id)
{
    sqlite3_stmt *statement = index_statement(index, sql);
    if (statement)
        sqlite3_bind_int64(statement, 1, id);
    return statement;
}

bool index_run(struct index *index, sqlite3_stmt *statement)
{
    return statement && (sqlite3_step(statement) == SQLITE_DONE || index_fail(index));
}

struct slice index_column(sqlite3_stmt *row, int column)
{
    const char *data = sqlite3_column_blob(row, column);
    return data ? (struct slice){data, sqlite3_column_bytes(row, column)} : slice_of("");
}

/* Reads the header without SQLite, which could repair another program's file or add a journal to
 * it. Leaves `header` zeroed if the file is empty. */
static bool open_file(struct index *index, bool is_for_writing, struct header *header)
{
    struct stat status;
    int mode = is_for_writing ? O_RDWR | O_CREAT : O_RDONLY;
    index->fd = open(index->name, mode | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (index->fd < 0 || fstat(index->fd, &status) != 0)
        return fail_with_errno(index);
    if (!S_ISREG(status.st_mode))
        return print_error("%s is not a search index, nor a regular file", index->name);
    if (is_for_writing && flock(index->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? print_error("another crawl is writing the index %s; wait for it", index->name)
                   : fail_with_errno(index);

    ssize_t length = read(index->fd, header, sizeof *header);
    if (length < 0 || !realpath(index->name, index->path))
        return fail_with_errno(index);
    if (length == 0)
        return is_for_writing || fail_as_empty(index);
    if (memcmp(header->magic, "SQLite format 3", sizeof header->magic) != 0 ||
        ntohl(header->application_id) != APPLICATION_ID)
        return print_error("%s is not a search index; name a file that 'evenkeel cache warm "
                           "--index' made%s",
                           index->name, is_for_writing ? ", or a new one" : "");
    if (ntohl(header->user_version) > FORMAT_VERSION)
        return print_error("the index %s has format version %u, and this evenkeel knows only %d; "
                           "use a newer evenkeel, or crawl into a new file",
                           index->name, ntohl(header->user_version), FORMAT_VERSION);
    return ntohl(header->user_version) == FORMAT_VERSION || index_fail_as_damaged(index);
}

static bool has_wal_file(const struct index *index)
{
    char path[sizeof index->path + sizeof "-wal"];
    snprintf(path, sizeof path, "%s-wal", index->path);
    return access(path, F_OK) == 0;
}

static bool open_database(struct index *index, int flags, const char *parameters)
{
    struct text uri = {0};
    text_add_string(&uri, "file:");
    for (const char *c = index->path; *c; c++)
        text_printf(&uri, is_one_of(*c, "%?#") ? "%%%02x" : "%c", *c);
    text_add_string(&uri, parameters);
    flags |= SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int result =
        uri.failed ? SQLITE_NOMEM : sqlite3_open_v2(uri.data, &index->database, flags, NULL);
    text_free(&uri);
    if (result != SQLITE_OK)
        return index_fail(index);
    sqlite3_busy_timeout(index->database, BUSY_TIMEOUT_MS);
    /* Closing must not change a file that turns out to be damaged. */
    sqlite3_db_config(index->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_wal_file(index), NULL);
    sqlite3_db_config(index->database, SQLITE_DBCONFIG_ENABLE_VIEW, false, NULL);
    sqlite3_db_config(index->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, false, NULL);
    if (checksums_start(&index->checksums, index->database) != SQLITE_OK)
        return index_fail(index);

    sqlite3_stmt *statement = index_statement(index, "SELECT fts5(?1)");
    if (!statement)
        return false;
    sqlite3_bind_pointer(statement, 1, &index->fts5, "fts5_api_ptr", NULL);
    if (sqlite3_step(statement) != SQLITE_ROW || !index_run(index, statement))
        return index_fail(index);
    return terms_register(index->fts5) == SQLITE_OK || print_error("out of memory");
}

/* Runs a query that returns one truth value. */
static bool ask(struct index *index, const char *sql, bool *answer)
{
    sqlite3_stmt *statement = index_statement(index, sql);
    if (!statement)
        return false;
    if (sqlite3_step(statement) != SQLITE_ROW)
        return index_fail(index);
    *answer = sqlite3_column_int(statement, 0);
    sqlite3_reset(statement);
    return true;
}

static bool find_tables(struct index *index, bool *has_tables)
{
    return ask(index, "SELECT count(*) > 0 FROM sqlite_master", has_tables);
}

/* SQLite does not look into a value, but each stored body has a checksum. */
static bool check_texts(struct index *index)
{
    sqlite3_stmt *rows = index_statement(
        index, "SELECT title, body, length(entries) FROM pages LEFT JOIN texts USING (id) "
               "LEFT JOIN lengths ON block = id / ?1");
    if (!rows)
        return false;
    sqlite3_bind_int(rows, 1, LENGTHS_PER_BLOCK);
    int result = SQLITE_DONE;
    bool is_sound = true;
    while (is_sound && (result = sqlite3_step(rows)) == SQLITE_ROW) {
        struct page_text page = {0};
        is_sound = sqlite3_column_int(rows, 2) == LENGTHS_BLOCK_SIZE
                       ? index_read_text(index, rows, 0, &page)
                       : index_fail_as_damaged(index);
        page_text_free(&page);
    }
    return is_sound && (result == SQLITE_DONE || index_fail(index));
}

/* Reads the whole file, and changes nothing. */
static bool check_for_damage(struct index *index)
{
    bool is_sound = false;
    return ask(index, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)", &is_sound) &&
           (is_sound || index_fail_as_damaged(index)) && check_texts(index) &&
           index_execute(index, "BEGIN; INSERT INTO terms (terms) VALUES ('integrity-check');"
                                "ROLLBACK");
}

/* Each write outside WAL mode is of the first page alone, and so needs no journal file. A journal
 * that a killed crawl left would keep searches out, since they may not roll it back. */
static bool start_writing(struct index *index, const struct header *header)
{
    char stamp[128];
    snprintf(stamp, sizeof stamp,
             "BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; END", APPLICATION_ID,
             FORMAT_VERSION);
    bool has_tables = false;
    if (!find_tables(index, &has_tables) || (has_tables && !check_for_damage(index)))
        return false;
    if (header->write_version != 2 && !index_execute(index, "PRAGMA journal_mode = MEMORY"))
        return false;
    if (header->application_id == 0 && !index_execute(index, stamp))
        return false;
    index->is_writing = true;
    /* `changes` lists the pages that `terms` is behind with, and the text that it has of each. */
    return index_execute(index,
                         "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                         "PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384;"
                         "PRAGMA journal_size_limit = 67108864; BEGIN IMMEDIATE;"
                         "CREATE TEMP TABLE changes (id INTEGER PRIMARY KEY, title, body)") &&
           (has_tables || index_execute(index, schema)) && index_commit(index);
}

static bool open_to_write(struct index *index)
{
    struct header header = {0};
    return open_file(index, true, &header) && open_database(index, SQLITE_OPEN_READWRITE, "") &&
           start_writing(index, &header);
}

static bool open_to_read(struct index *index)
{
    struct header header = {0};
    if (!open_file(index, false, &header))
        return false;
    /* For a copy that was made during a crawl, SQLite would create a WAL file, or fail to. */
    bool is_copy = header.write_version == 2 && !has_wal_file(index);
    bool has_tables = false;
    return open_database(index, SQLITE_OPEN_READONLY, is_copy ? "?immutable=1" : "") &&
           index_execute(index, "BEGIN") && find_tables(index, &has_tables) &&
           (has_tables || fail_as_empty(index));
}

static struct index *open_index(const char *path, bool (*open_as)(struct index *))
{
    struct index *index = malloc(sizeof *index);
    if (!index) {
        print_error("out of memory");
        return NULL;
    }
    *index = (struct index){
        .name = path,
        .fd = -1,
        .compressor = ZSTD_createCCtx(),
        .decompressor = ZSTD_createDCtx(),
    };
    if (index->compressor && index->decompressor ? open_as(index) : print_error("out of memory"))
        return index;
    index_close(index);
    return NULL;
}

struct index *index_open_to_write(const char *path)
{
    return open_index(path, open_to_write);
}

struct index *index_open_to_read(const char *path)
{
    return open_index(path, open_to_read);
}

/* Leaving WAL mode fails while a search has the file open. If searches never pause, the index stays
 * in that mode, which loses nothing. */
static void stop_writing(struct index *index)
{
    sqlite3_exec(index->database, "ROLLBACK", NULL, NULL, NULL);
    for (int tries = 0; tries < 100; tries++) {
        if (sqlite3_exec(index->database, "PRAGMA main.journal_mode = MEMORY", NULL, NULL, NULL) !=
            SQLITE_BUSY)
            return;
        sqlite3_sleep(10);
    }
}

void index_close(struct index *index)
{
    if (!index)
        return;
    statements_finalize(&index->statements);
    if (index->is_writing)
        stop_writing(index);
    sqlite3_close(index->database);
    /* Closing any descriptor of the file drops SQLite's locks, so this one is closed last. */
    if (index->fd >= 0)
        close(index->fd);
    ZSTD_freeCCtx(index->compressor);
    ZSTD_freeDCtx(index->decompressor);
    free(index);
}

sqlite3 *index_database(const struct index *index)
{
    return index->database;
}
