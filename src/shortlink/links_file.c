#include "shortlink/links_file.h"

#include <endian.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define BUSY_TIMEOUT_MS 1000
#define WRITE_VERSION_ROLLBACK 1

/* The start of every SQLite file. */
struct header {
    char magic[18];
    uint8_t write_version;
    char unread[41];
    uint32_t user_version;
    uint32_t vacuum_mode;
    uint32_t application_id;
};

static bool has_signature(const struct header *header)
{
    return memcmp(header->magic, SQLITE_FILE_MAGIC, sizeof SQLITE_FILE_MAGIC) == 0 &&
           be32toh(header->application_id) == LINKS_APPLICATION_ID;
}

bool links_file_has_signature(int fd)
{
    struct header header;
    return pread(fd, &header, sizeof header, 0) == sizeof header && has_signature(&header);
}

/* Reads the header through SQLite's own descriptor. A query would create files beside another
 * program's database in WAL mode, and closing a second descriptor would drop the locks of a save in
 * progress. */
static bool read_header(sqlite3 *database, struct header *header)
{
    sqlite3_file *file = NULL;
    return sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file) == SQLITE_OK &&
           file->pMethods && file->pMethods->xRead(file, header, sizeof *header, 0) == SQLITE_OK;
}

/* A database that is busy, or needs a rollback after a crash, does not count as damaged. */
static bool is_damaged(sqlite3 *database, uint32_t version)
{
    const char *sql =
        version == LINKS_FIRST_VERSION
            ? "SELECT quick_check = 'ok', (SELECT code || url || hits FROM links) "
              "FROM pragma_quick_check(1)"
            : "SELECT quick_check = 'ok', (SELECT code || url || hits || is_given FROM links), "
              "(SELECT code FROM removed), (SELECT reserved FROM counter) "
              "FROM pragma_quick_check(1)";
    sqlite3_stmt *query = NULL;
    sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
    int result = sqlite3_prepare_v2(database, sql, -1, &query, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_step(query);
    bool is_bad = result == SQLITE_ROW ? !sqlite3_column_int(query, 0)
                                       : result == SQLITE_CORRUPT || result == SQLITE_NOTADB ||
                                             result == SQLITE_ERROR;
    sqlite3_finalize(query);
    return is_bad;
}

static bool check_database(sqlite3 *database, struct text *fault)
{
    struct header header;
    if (!read_header(database, &header) || !has_signature(&header))
        text_add_string(fault, "is not a file of evenkeel's links; name a new file, and bring "
                               "links in with 'evenkeel link import'");
    else if (be32toh(header.user_version) > LINKS_FORMAT_VERSION)
        text_printf(fault,
                    "has format %u, and this evenkeel knows only up to %d; run the newer one, or "
                    "export the links with it and import them into a new file",
                    be32toh(header.user_version), LINKS_FORMAT_VERSION);
    else if (header.user_version == 0 || (header.write_version == WRITE_VERSION_ROLLBACK &&
                                          is_damaged(database, be32toh(header.user_version))))
        text_add_string(fault, "is damaged; restore it from a backup, or name a new file");
    else
        return true;
    return false;
}

bool links_file_is_usable(const char *path, struct text *fault)
{
    if (!links_journal_is_free(path, fault))
        return false;
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size == 0)
        return true;
    sqlite3 *database = NULL;
    bool is_open = sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK;
    if (!is_open)
        text_printf(fault, "cannot be read (%s); let the daemon's user read and write it",
                    sqlite3_errmsg(database));
    bool is_usable = is_open && check_database(database, fault);
    sqlite3_close(database);
    return is_usable;
}

/* The signatures are those of a rollback journal, an unsynced rollback journal, and write-ahead
 * logs. */
static bool is_journal(struct slice start)
{
    static const struct slice signatures[] = {SLICE("\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"),
                                              SLICE("\0\0\0\0\0\0\0\0"), SLICE("\x37\x7f\x06\x82"),
                                              SLICE("\x37\x7f\x06\x83")};
    for (size_t i = 0; i < LENGTH_OF(signatures); i++) {
        if (memcmp(start.data, signatures[i].data, MIN(start.length, signatures[i].length)) == 0)
            return true;
    }
    return false;
}

static bool is_free_for_a_journal(const char *path)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return true;
    if (!S_ISREG(file.st_mode))
        return false;
    char start[8];
    ssize_t length = file.st_size > 0 ? file_read_start(path, start, sizeof start) : 0;
    /* SQLite reports a read error. */
    return length < 0 || is_journal((struct slice){start, length});
}

bool links_journal_is_free(const char *path, struct text *fault)
{
    static const char *const suffixes[] = {LINKS_JOURNAL_SUFFIX, "-wal"};
    char target[PATH_MAX];
    if (!file_follow_symlinks(path, target))
        return true; /* opening the file reports it */
    for (size_t i = 0; i < LENGTH_OF(suffixes); i++) {
        char journal[PATH_MAX + sizeof LINKS_JOURNAL_SUFFIX];
        snprintf(journal, sizeof journal, "%s%s", target, suffixes[i]);
        if (!is_free_for_a_journal(journal)) {
            text_printf(fault, "needs the name %s for its journal; move the file that has it",
                        journal);
            return false;
        }
    }
    return true;
}
