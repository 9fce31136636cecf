/* Walks the members of a JSON object without building a tree. Jansson would take longer over a log
 * than all the rest of a replay, and refuses the raw bytes that other programs leave in strings.
 * Any thread may call this. */
#pragma once

#include "base/arena.h"

struct json_fields {
    struct slice rest; /* to begin, the text from the opening brace on */
    struct arena *arena;
    bool has_begun;
    bool is_complete; /* the closing brace has been read */
};

/* A string is decoded, a number or a flag is given as it is written, and any other value is empty.
 * Returns false at the object's end, or where the text is broken. */
bool json_fields_next(struct json_fields *fields, struct slice *name, struct slice *value);
