/* Finds the start tags of an HTML document as a browser's tokenizer does, and so ignores any inside
 * a comment, a script or an attribute. It copies nothing, and any thread may call it. */
#pragma once

#include "base/slice.h"

struct tags {
    struct slice rest;
    size_t foreign_depth; /* open <svg> and <math> elements, in which "/>" closes a tag */
};

struct tag {
    struct slice name;
    struct slice attributes;
};

bool tags_next(struct tags *tags, struct tag *tag);

/* Finds the tag's first attribute of that name. The value's entities are not decoded. */
bool tag_attribute(const struct tag *tag, const char *name, struct slice *value);
