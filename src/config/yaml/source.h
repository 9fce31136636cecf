/* The text of a configuration file, and positions in it. libyaml could read UTF-16 by itself, but
 * messages quote lines of the file, so the text is kept as UTF-8. Any thread. */
#pragma once

#include "base/text.h"

#define SOURCE_MAX_MIB 16

/* Lines and columns count from 1, and a column counts characters. */
struct position {
    unsigned line;
    unsigned column;
    const struct source *source; /* NULL: the file being parsed */
};

struct source {
    const char *path;
    struct text text;
};

/* Reads the file, or says in `error` why it cannot. The caller frees `source->text` in either
 * case. */
bool source_read(struct source *source, const char *path, struct text *error);

/* The directory of the file, with its final slash. Empty if the path has no directory. */
struct slice source_folder(const struct source *source);

struct position source_position_at(const struct source *source, size_t offset);

struct line_text {
    char string[320];
};

/* For a message at `here` that points to `other`: "line 7", or "line 7 of conf.d/shop.yaml". */
struct line_text line_seen_from(struct position here, struct position other);

/* One line of the file, without its line end. Empty past the end of the file. */
struct slice source_line(const struct source *source, unsigned number);
