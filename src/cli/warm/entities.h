/* Character references, such as &amp; and &#47;, as HTML reads them in an attribute. That covers
 * XML's too. Of the names, it knows those for Latin-1 and for the punctuation of URLs. */
#pragma once

#include "base/text.h"

/* Adds the text as UTF-8. What is not a known reference stays as it is. */
void entities_decode(struct slice raw, struct text *out);
