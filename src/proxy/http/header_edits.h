/* The `request_headers` or `response_headers` of a route, together with those that it inherits. */
#pragma once

#include "proxy/http/pipeline.h"

struct compiled_edits {
    const struct compiled_edits *inherited; /* applied first, so that the route's edits win */
    header_edit_list set;
    header_edit_list add;
    slice_list remove;
    status_list status;
    unsigned values; /* the set of the kinds of value in these edits and the inherited ones */
};

/* For a stage's `compile`. Returns NULL if the route has no edits and inherits none. */
const struct compiled_edits *header_edits_compile(struct pipeline_builder *builder,
                                                  const struct header_edits *own);

/* Any worker may call these two. */

/* `source` has the heads as they were before any edit, so it must not point to `head`.
 * Returns NULL, or why some header was left out: a value could not stand in it. */
const char *header_edits_apply(const struct compiled_edits *edits, struct http_head *head,
                               const struct value_source *source);

/* Removes every field that the edits would remove or replace. */
void header_edits_strip(const struct compiled_edits *edits, struct http_head *head);
