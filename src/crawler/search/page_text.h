/* The text that a reader sees in a page. */
#pragma once

#include <gumbo.h>

#include "base/text.h"

/* Both are UTF-8 without control characters. A run of white space is one space, and a newline
 * stands between two blocks, such as paragraphs. A zeroed page_text is empty. */
struct page_text {
    struct text title;
    struct text body;
};

/* These two fill an empty `page`, and return false if memory ran out. */
bool page_text_from_html(const GumboNode *root, struct page_text *page);
bool page_text_from_plain(struct slice utf8, struct page_text *page);

void page_text_free(struct page_text *page);
