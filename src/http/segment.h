/* The segments of a URL's path: their escapes, and the removal of dot segments. Any thread may call
 * these. */
#pragma once

#include "base/slice.h"

/* The byte that an escape at the start of `text` stands for, or -1. */
int escaped_byte(struct slice text);

/* Takes "/segment" off the front of a path that is not empty, and returns it without the slash. */
struct slice path_take_segment(struct slice *path);

/* Writes a segment's normal form, which can be three times as long. Returns the end of the
 * output. */
char *path_decode_segment(struct slice segment, char *out);

/* Browsers, routes and backends differ on how a path resolves. With none of these rules, it
 * resolves as in RFC 3986, 5.2.4. */
enum path_rule {
    PATH_ESCAPED_DOTS = 1 << 0,  /* %2e counts as a dot */
    PATH_KEEP_DOTS = 1 << 1,     /* . and .. are names like any other */
    PATH_MERGE_SLASHES = 1 << 2, /* empty segments are dropped */
    PATH_UP_PAST_EMPTY = 1 << 3, /* .. removes the last segment that is not empty */
    PATH_DECODE = 1 << 4,        /* segments are written as path_decode_segment writes them */
};

struct resolved_path {
    struct slice path;
    bool climbs_above_root; /* some .. had no segment to remove */
};

/* Writes `path`, which starts with a slash, to `out` without its dot segments. `rules` is a set of
 * enum path_rule. Without PATH_DECODE the result is no longer, and `out` may be the path itself. */
struct resolved_path path_resolve(struct slice path, unsigned rules, char *out);
