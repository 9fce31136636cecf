/* How to recognise a link table's files, so that loading can refuse another setting that would
 * write to one of them. */
#pragma once

#define SQLITE_FILE_MAGIC "SQLite format 3"
#define LINKS_JOURNAL_SUFFIX "-journal"
