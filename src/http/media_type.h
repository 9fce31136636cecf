/* Gives a file its media type, by the extension of its name. Any thread may call these. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

struct media_type {
    struct slice extension; /* without its dot */
    struct slice value;     /* for Content-Type */
};

typedef ARRAY_OF(struct media_type) media_type_list;

/* The built-in types, in lower case and sorted by extension. */
extern const struct media_type media_types[];
extern const size_t media_type_count;

/* Looks in `own`, which may be NULL, and then in the built-in types. Case does not matter. Returns
 * an empty slice if the extension is unknown. */
struct slice media_type_of(struct slice path, const media_type_list *own);
