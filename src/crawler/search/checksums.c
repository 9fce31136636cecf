#include "crawler/search/checksums.h"

#include <endian.h>

#include "base/hash.h"

/* These are part of the index's format. */
#define BLOCK_BYTES 4096
#define CONTENT_BYTES (BLOCK_BYTES - sizeof(uint64_t))

static const sqlite3_io_methods *plain_methods(const sqlite3_file *file)
{
    return ((const struct checksums *)file->pMethods)->plain;
}

static uint64_t checksum_of(const char *block, sqlite3_int64 offset)
{
    return htole64(hash_seeded((struct slice){block, CONTENT_BYTES}, offset));
}

/* A checksum of 0 means none, and blocks have that in memory and so in the WAL file. After a crawl
 * is killed, any SQLite program that opens the index copies those blocks into it as they are. */
static int read_block(sqlite3_file *file, void *data, int length, sqlite3_int64 offset)
{
    int result = plain_methods(file)->xRead(file, data, length, offset);
    if (result != SQLITE_OK || length != BLOCK_BYTES)
        return result;
    char *block = data;
    uint64_t checksum;
    memcpy(&checksum, block + CONTENT_BYTES, sizeof checksum);
    memset(block + CONTENT_BYTES, 0, sizeof checksum);
    return checksum == 0 || checksum == checksum_of(block, offset) ? SQLITE_OK : SQLITE_CORRUPT;
}

static int write_block(sqlite3_file *file, const void *data, int length, sqlite3_int64 offset)
{
    if (length != BLOCK_BYTES)
        return plain_methods(file)->xWrite(file, data, length, offset);
    char block[BLOCK_BYTES];
    uint64_t checksum = checksum_of(data, offset);
    memcpy(block, data, CONTENT_BYTES);
    memcpy(block + CONTENT_BYTES, &checksum, sizeof checksum);
    return plain_methods(file)->xWrite(file, block, length, offset);
}

int checksums_start(struct checksums *checksums, sqlite3 *database)
{
    sqlite3_file *file = NULL;
    int result = sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (result != SQLITE_OK)
        return result;
    *checksums = (struct checksums){.methods = *file->pMethods, .plain = file->pMethods};
    checksums->methods.xRead = read_block;
    checksums->methods.xWrite = write_block;
    checksums->methods.iVersion = 2; /* without mmap, which would bypass xRead */
    file->pMethods = &checksums->methods;

    /* These two take effect only in a new file. */
    int reserved = sizeof(uint64_t);
    result = sqlite3_exec(database, "PRAGMA page_size = 4096", NULL, NULL, NULL);
    return result == SQLITE_OK
               ? sqlite3_file_control(database, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved)
               : result;
}
