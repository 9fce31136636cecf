/* Decodes character references, such as &amp; and &#47;, as HTML does in an attribute. That covers
 * XML's references too. The only names known are those of Latin-1 and of the punctuation in URLs.
 * Any thread may call it. */
#pragma once

#include "base/text.h"

/* Appends the decoded text to `out` as UTF-8. An unknown reference is copied unchanged. */
void entities_decode(struct slice raw, struct text *out);
