/* Parses HTML with gumbo, in bounded memory and time.
 *
 * Gumbo has no limits of its own: its tree is many times the size of the page, deep nesting takes
 * quadratic time, and some markup fails its assertions. So a large page is parsed in pieces, and a
 * piece that gumbo cannot finish is tried again in smaller ones. This module catches signals while
 * gumbo runs, so only the main thread may call it. */
#pragma once

#include <gumbo.h>

#include "base/text.h"

enum html_status {
    HTML_WHOLE,
    HTML_PARTIAL, /* some of the page was left out, or may have been misread */
    HTML_NO_MEMORY,
};

/* Calls `on_tree` with the <html> element of each piece, in order. A piece starts at a tag, inside
 * copies of the elements that are open there. A tree is valid only during its call. */
enum html_status html_parse(struct slice utf8,
                            void (*on_tree)(const GumboNode *root, void *context), void *context);

/* Copies XHTML with an end tag after each empty-element tag. HTML ignores the slash in <script/>,
 * and would take the rest of the page for the script. */
void html_from_xhtml(struct slice xhtml, struct text *html);

/* Returns the element that follows `element` in document order, or NULL. */
const GumboNode *html_next_element(const GumboNode *element);
