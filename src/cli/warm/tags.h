/* The start tags of an HTML document, found as a browser's tokenizer finds them: none within a
 * comment, a script or an attribute. It copies nothing. */
#pragma once

#include "base/slice.h"

struct tags {
    struct slice rest;
    size_t foreign_depth; /* of svg and math, where "/>" really closes an element */
};

struct tag {
    struct slice name;
    struct slice attributes;
};

bool tags_next(struct tags *tags, struct tag *tag);

/* The first attribute of that name, with its entities not yet decoded. */
bool tag_attribute(const struct tag *tag, const char *name, struct slice *value);
