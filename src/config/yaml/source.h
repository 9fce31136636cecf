/* The text of a configuration file, and positions in it. libyaml could read UTF-16 by itself, but
 * messages quote lines of the file, so the text is kept as UTF-8. Any thread. */
#pragma once

#include "base/text.h"

#define SOURCE_MAX_MIB 16

/* Both count from 1; a column counts characters. */
struct position {
    unsigned line;
    unsigned column;
    const struct source *source; /* NULL: the one being parsed */
};

struct source {
    const char *path;
    struct text text;
};

/* On failure says why in `error`. Either way the caller frees `text`. */
bool source_read(struct source *source, const char *path, struct text *error);

/* With its final slash; may be empty. */
struct slice source_folder(const struct source *source);

struct position source_position_at(const struct source *source, size_t offset);

/* Without its line end; empty past the end of the file. */
struct slice source_line(const struct source *source, unsigned number);
