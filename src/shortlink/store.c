#include "shortlink/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "shortlink/code.h"
#include "shortlink/links_file.h"

#define BUSY_TIMEOUT_MS 3000

static const char *advice_for(int error)
{
    if (error == SQLITE_READONLY_DBMOVED)
        return "it has been moved or replaced, so restart or upgrade the daemon";
    switch (error & 0xff) {
    case SQLITE_BUSY:
        return "close the program that has it open, and try again";
    case SQLITE_FULL:
    case SQLITE_IOERR:
        return "check that its disk works and has room";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return "let the daemon's user write to it and to its folder";
    case SQLITE_NOMEM:
        return "free some memory";
    default:
        return "restore it from a backup, or name a new file";
    }
}

static bool report_sqlite_error(const struct link_store *store, struct text *errors)
{
    text_printf(errors, "cannot use the links in %s: %s; %s\n", store->path,
                sqlite3_errmsg(store->database),
                advice_for(sqlite3_extended_errcode(store->database)));
    return false;
}

static bool run(const struct link_store *store, const char *sql, struct text *errors)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK ||
           report_sqlite_error(store, errors);
}

static sqlite3_stmt *prepare(const struct link_store *store, const char *sql, struct text *errors)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL) != SQLITE_OK)
        report_sqlite_error(store, errors);
    return statement;
}

static bool end_transaction(const struct link_store *store, bool ok, struct text *errors)
{
    ok = ok && run(store, "COMMIT", errors);
    if (!sqlite3_get_autocommit(store->database))
        run(store, "ROLLBACK", errors);
    return ok;
}

/* The file was checked when the configuration was loaded, but may have changed since. */
static bool check_format(struct link_store *store, struct text *errors)
{
    sqlite3_stmt *query = prepare(store,
                                  "SELECT page_count, application_id, user_version FROM "
                                  "pragma_page_count, pragma_application_id, pragma_user_version",
                                  errors);
    bool ok = query && (sqlite3_step(query) == SQLITE_ROW || report_sqlite_error(store, errors));
    bool has_pages = ok && sqlite3_column_int64(query, 0) > 0;
    store->version = has_pages ? sqlite3_column_int(query, 2) : 0;
    if (has_pages &&
        (sqlite3_column_int(query, 1) != LINKS_APPLICATION_ID ||
         store->version < LINKS_FIRST_VERSION || store->version > LINKS_FORMAT_VERSION)) {
        text_printf(errors, "%s is not links in a format that this evenkeel knows; name another\n",
                    store->path);
        ok = false;
    }
    sqlite3_finalize(query);
    return ok;
}

static bool may_use_journal(const struct link_store *store, struct text *errors)
{
    struct text fault = {0};
    bool is_free = links_journal_is_free(store->path, &fault);
    if (!is_free)
        text_printf(errors, "%s %s\n", store->path, text_string(&fault));
    text_free(&fault);
    return is_free;
}

static bool write_version(struct link_store *store, int version, struct text *errors)
{
    char pragmas[96];
    snprintf(pragmas, sizeof pragmas, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             LINKS_APPLICATION_ID, version);
    store->version = version;
    return run(store, pragmas, errors);
}

/* The journal is truncated and never deleted, so the directory need not be writable. Exclusive mode
 * does the same for the rollback after a crash. Writing the version checks that the file is
 * writable. */
static bool set_up(struct link_store *store, struct text *errors)
{
    sqlite3_busy_timeout(store->database, BUSY_TIMEOUT_MS);
    if (!run(store, "PRAGMA locking_mode = EXCLUSIVE", errors) || !check_format(store, errors) ||
        !run(store,
             "PRAGMA journal_mode = TRUNCATE; PRAGMA locking_mode = NORMAL;"
             "PRAGMA synchronous = FULL; PRAGMA cache_size = -65536; BEGIN IMMEDIATE",
             errors))
        return false;
    bool ok =
        store->version > 0 || run(store,
                                  "CREATE TABLE links (code TEXT PRIMARY KEY, url TEXT NOT NULL, "
                                  "hits INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID",
                                  errors);
    ok = ok && write_version(store, MAX(store->version, LINKS_FIRST_VERSION), errors);
    return end_transaction(store, ok, errors);
}

/* Runs in the transaction of the first change that needs it, and rewrites no row. A process that is
 * taking over makes no change, so the old one can have the file back if the upgrade fails. */
static bool migrate(struct link_store *store, struct text *errors)
{
    return store->version >= LINKS_COUNTER_VERSION ||
           (run(store,
                "ALTER TABLE links ADD COLUMN is_given INTEGER NOT NULL DEFAULT 0;"
                "CREATE TABLE removed (code TEXT PRIMARY KEY) WITHOUT ROWID;"
                "CREATE TABLE counter (reserved INTEGER NOT NULL)",
                errors) &&
            write_version(store, LINKS_COUNTER_VERSION, errors));
}

/* Locks the first byte to keep other daemons out. SQLite's own locks are on other bytes. */
static int lock_file(const char *path, struct text *errors)
{
    struct flock first_byte = {.l_type = F_WRLCK, .l_len = 1};
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &first_byte) == 0)
        return fd;
    if (fd >= 0 && errno == EAGAIN)
        text_printf(errors, "another daemon has the links in %s; give each its own file\n", path);
    else
        text_printf(errors, "cannot open the links in %s: %s; %s\n", path, strerror(errno),
                    advice_for(SQLITE_CANTOPEN));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool link_store_open(struct link_store *store, const char *path, struct text *errors)
{
    store->path = path;
    store->lock_fd = may_use_journal(store, errors) ? lock_file(path, errors) : -1;
    if (store->lock_fd < 0)
        return false;
    if ((sqlite3_open_v2(path, &store->database, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK ||
         report_sqlite_error(store, errors)) &&
        set_up(store, errors))
        return true;
    sqlite3_close(store->database);
    store->database = NULL;
    close(store->lock_fd);
    return false;
}

void link_store_close(struct link_store *store)
{
    if (!store->database)
        return;
    sqlite3_close(store->database);
    store->database = NULL;
    close(store->lock_fd);
}

static struct slice column(sqlite3_stmt *query, int index)
{
    const char *text = (const char *)sqlite3_column_text(query, index);
    return text ? (struct slice){text, sqlite3_column_bytes(query, index)} : slice_of("");
}

struct loader {
    struct link_contents *contents;
    size_t skipped;
};

/* Returns false if memory ran out. */
typedef bool row_loader(sqlite3_stmt *query, struct loader *loader);

/* Validates the row, since another program may have written it and its URL goes into a header. */
static bool load_link(sqlite3_stmt *query, struct loader *loader)
{
    struct slice code = column(query, 0);
    struct slice url = column(query, 1);
    int64_t hits = sqlite3_column_int64(query, 2);
    if (code.length == 0 || code.length > MAX_CODE_LENGTH || target_fault(url)) {
        loader->skipped++;
        return true;
    }
    if (link_index_find(&loader->contents->links, code))
        return true;
    struct short_link *link = short_link_create(code, url, MAX(hits, 0));
    if (link)
        link->is_given = sqlite3_column_int(query, 3) != 0;
    return link_index_add(&loader->contents->links, link);
}

static bool load_removed(sqlite3_stmt *query, struct loader *loader)
{
    struct slice code = column(query, 0);
    return !is_counter_code(code) || link_contents_add_removed(loader->contents, code);
}

static bool load_counter(sqlite3_stmt *query, struct loader *loader)
{
    struct link_counter *counter = &loader->contents->counter;
    int64_t reserved = sqlite3_column_int64(query, 0);
    counter->is_used = true;
    counter->reserved = MAX(reserved, 0);
    counter->next = MAX(counter->next, counter->reserved);
    return true;
}

static bool load_rows(const struct link_store *store, const char *sql, row_loader *load,
                      struct loader *loader, struct text *errors)
{
    sqlite3_stmt *query = prepare(store, sql, errors);
    if (!query)
        return false;
    int result;
    while ((result = sqlite3_step(query)) == SQLITE_ROW && load(query, loader))
        continue;
    if (result == SQLITE_ROW)
        text_printf(errors, "the links in %s do not fit in memory\n", store->path);
    else if (result != SQLITE_DONE)
        report_sqlite_error(store, errors);
    sqlite3_finalize(query);
    return result == SQLITE_DONE;
}

bool link_store_load(struct link_store *store, struct link_contents *contents, struct text *errors)
{
    struct loader loader = {.contents = contents};
    url_index_clear(&contents->urls);
    bool ok;
    if (store->version < LINKS_COUNTER_VERSION)
        ok = load_rows(store, "SELECT code, url, hits, 0 FROM links", load_link, &loader, errors);
    else
        ok = load_rows(store, "SELECT code, url, hits, is_given FROM links", load_link, &loader,
                       errors) &&
             load_rows(store, "SELECT code FROM removed", load_removed, &loader, errors) &&
             load_rows(store, "SELECT reserved FROM counter", load_counter, &loader, errors);
    sqlite3_db_release_memory(store->database);
    if (loader.skipped > 0)
        log_warning("%s: rows that are not valid links are not served: %zu", store->path,
                    loader.skipped);
    return ok;
}

static bool bind_text(sqlite3_stmt *statement, int index, struct slice text)
{
    return sqlite3_bind_text(statement, index, text.data, (int)text.length, SQLITE_STATIC) ==
           SQLITE_OK;
}

/* Runs a statement whose parameters are the first few of: code, URL, hits and is_given. */
static bool write_row(const struct link_store *store, sqlite3_stmt *statement,
                      const struct short_link *link, struct text *errors)
{
    int count = sqlite3_bind_parameter_count(statement);
    int64_t hits = (int64_t)MIN(link->saved_hits, INT64_MAX);
    return (bind_text(statement, 1, short_link_code(link)) &&
            (count < 2 || bind_text(statement, 2, short_link_url(link))) &&
            (count < 3 || sqlite3_bind_int64(statement, 3, hits) == SQLITE_OK) &&
            (count < 4 || sqlite3_bind_int(statement, 4, link->is_given) == SQLITE_OK) &&
            sqlite3_step(statement) == SQLITE_DONE && sqlite3_reset(statement) == SQLITE_OK) ||
           report_sqlite_error(store, errors);
}

static const char *sql_to_put_link(const struct link_store *store)
{
    return store->version < LINKS_COUNTER_VERSION
               ? "REPLACE INTO links (code, url, hits) VALUES (?, ?, ?)"
               : "REPLACE INTO links (code, url, hits, is_given) VALUES (?, ?, ?, ?)";
}

/* The links are sorted into the order of the primary key, so that each page is written once. */
static bool write_rows(const struct link_store *store, const char *sql,
                       const struct link_index *links, struct text *errors)
{
    struct link_list sorted = link_index_sort(links);
    if (!sorted.items) {
        text_add_string(errors, "out of memory\n");
        return false;
    }
    sqlite3_stmt *statement = prepare(store, sql, errors);
    bool ok = statement != NULL;
    ARRAY_EACH (link, sorted)
        ok = ok && write_row(store, statement, *link, errors);
    sqlite3_finalize(statement);
    free(sorted.items);
    return ok;
}

static bool delete_row(const struct link_store *store, const struct short_link *link,
                       struct text *errors)
{
    sqlite3_stmt *statement = prepare(store, "DELETE FROM links WHERE code = ?", errors);
    bool ok = statement && write_row(store, statement, link, errors);
    sqlite3_finalize(statement);
    return ok;
}

/* Writes nothing while the file has that number, which is for a whole batch of codes. */
static bool write_reserved(const struct link_store *store, uint64_t reserved, struct text *errors)
{
    char sql[192];
    snprintf(sql, sizeof sql,
             "DELETE FROM counter WHERE reserved != %" PRIu64
             "; INSERT INTO counter SELECT %" PRIu64 " WHERE NOT EXISTS (SELECT * FROM counter)",
             reserved, reserved);
    return run(store, sql, errors);
}

/* Checks the format again, since the file may have been overwritten after the last change. */
static bool begin_change(struct link_store *store, struct text *errors)
{
    return may_use_journal(store, errors) && run(store, "BEGIN IMMEDIATE", errors) &&
           check_format(store, errors);
}

static bool end_change(const struct link_store *store, bool ok, struct text *errors)
{
    ok = end_transaction(store, ok, errors);
    sqlite3_db_release_memory(store->database);
    return ok;
}

bool link_store_change(struct link_store *store, const struct link_contents *changes,
                       const struct short_link *to_remove, struct text *errors)
{
    bool ok = begin_change(store, errors);
    if (changes->counter.is_used)
        ok = ok && migrate(store, errors) &&
             write_reserved(store, changes->counter.reserved, errors);
    if (changes->removed.count > 0)
        ok = ok && migrate(store, errors) &&
             write_rows(store, "REPLACE INTO removed VALUES (?)", &changes->removed, errors);
    if (to_remove)
        ok = ok && delete_row(store, to_remove, errors);
    ok = ok && write_rows(store, sql_to_put_link(store), &changes->links, errors);
    return end_change(store, ok, errors);
}

/* The counter forgets its batch even if the write fails, since the write may have reached the
 * disk. */
bool link_store_release_numbers(struct link_store *store, struct link_counter *counter,
                                struct text *errors)
{
    if (counter->reserved <= counter->next)
        return true;
    counter->reserved = counter->next;
    bool ok = begin_change(store, errors) && write_reserved(store, counter->reserved, errors);
    return end_change(store, ok, errors);
}

bool link_store_save_hits(struct link_store *store, const struct link_index *index,
                          struct text *errors)
{
    sqlite3_stmt *statement =
        begin_change(store, errors) ? prepare(store, sql_to_put_link(store), errors) : NULL;
    bool ok = statement != NULL;
    struct link_cursor cursor = {0};
    for (struct short_link *link; ok && (link = link_index_next(index, &cursor));) {
        if (link->hits != link->saved_hits || (store->has_failed_save && link->hits > 0)) {
            link->saved_hits = link->hits;
            ok = write_row(store, statement, link, errors);
        }
    }
    sqlite3_finalize(statement);
    store->has_failed_save = !end_change(store, ok, errors);
    return !store->has_failed_save;
}
