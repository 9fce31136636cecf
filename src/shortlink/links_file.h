/* Recognises a file of short links, without creating or changing anything. These functions read the
 * disk, so a worker may not call them. */
#pragma once

#include "base/text.h"
#include "config/links_format.h"

#define LINKS_APPLICATION_ID 0x454b4c4b /* "EKLK" */

/* A file keeps the first version until it has something to hold for a counter. */
#define LINKS_FIRST_VERSION 1
#define LINKS_COUNTER_VERSION 2
#define LINKS_FORMAT_VERSION LINKS_COUNTER_VERSION

/* Whether the open file has the signature of a link table. Closing `fd` drops the process's SQLite
 * locks on that file. */
bool links_file_has_signature(int fd);

/* Whether a link table can be kept at `path`, which need not exist yet. If not, `fault` gets the
 * rest of a sentence about the file. */
bool links_file_is_usable(const char *path, struct text *fault);

/* Whether no other file has a name that SQLite would empty or delete as the journal of `path`. If
 * one has, `fault` gets the rest of a sentence about `path`. */
bool links_journal_is_free(const char *path, struct text *fault);
