/* A route's `files` and `accel_redirect`, as loaded by schema/files.c. Any thread may read them. */
#pragma once

#include "config/common.h"
#include "http/media_type.h"

typedef ARRAY_OF(struct slice) file_name_list;

struct files_config {
    struct section section;
    ARRAY_OF(const char *) roots; /* empty if the route serves no files */
    struct slice strip;           /* decoded, as in "media/"; empty if there is none */
    file_name_list index;
    struct slice fallback; /* relative to the root; empty if there is none */
    struct slice cache_control;
    bool precompressed;
    media_type_list types;
    bool has_fastcgi_pool; /* derived from the route's pool or split */
};

/* An X-Accel-Redirect whose path starts with `prefix` names a file in `root`. */
struct accel_location {
    struct slice prefix; /* decoded, as in "protected/"; empty for every path */
    const char *root;
};

typedef ARRAY_OF(struct accel_location) accel_location_list;
