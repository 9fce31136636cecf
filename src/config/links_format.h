/* What the configuration needs to know of a link table's files, to keep other settings off them. */
#pragma once

#define SQLITE_FILE_MAGIC "SQLite format 3"
#define LINKS_JOURNAL_SUFFIX "-journal"
