/* Decodes a page from its own character set, chosen as a browser chooses it. */
#pragma once

#include "base/text.h"

/* Appends `body` to `out` as valid UTF-8. The character set is named by a byte order mark, or else
 * by `content_type`, which may be empty, or else by the page's markup. A page that names none is
 * UTF-8 if it can be, and otherwise windows-1252. Unlike a browser, this ignores a `content_type`
 * that wrongly says UTF-8. Returns false if memory ran out. */
bool charset_decode(struct slice body, struct slice content_type, struct text *out);
