/* Recognising a file of short links. It blocks, and neither creates nor changes anything. */
#pragma once

#include "base/text.h"

#define SQLITE_FILE_MAGIC "SQLite format 3"
#define LINKS_APPLICATION_ID 0x454b4c4b /* "EKLK" */
#define LINKS_FORMAT_VERSION 1
#define LINKS_JOURNAL_SUFFIX "-journal"

/* Whether the open file is marked as one. Closing `fd` drops the process's SQLite locks. */
bool links_file_has_signature(int fd);

/* For a file that exists. If not, `fault` gets the rest of a sentence about it. */
bool links_file_is_usable(const char *path, struct text *fault);

/* Whether no other file has a name that SQLite would empty or delete as the journal of `path`. If
 * one has, `fault` gets the rest of a sentence about `path`. */
bool links_journal_is_free(const char *path, struct text *fault);
