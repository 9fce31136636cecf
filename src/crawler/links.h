/* Finds the URLs that an HTML page links to or embeds. It does no I/O, and any thread may call
 * it. */
#pragma once

#include <gumbo.h>

#include "base/text.h"

/* The caller sets the first three fields, and zeroes the others. */
struct link_finder {
    struct slice page_url;
    void (*on_link)(struct slice link, void *context);
    void *context;

    bool has_base;
    struct text base;
    struct text link;
    bool failed; /* memory ran out */
};

/* Calls `on_link` with each http or https link, in the page's order and resolved by url_resolve.
 * Call it with each piece of the page in turn. */
void links_find(struct link_finder *finder, const GumboNode *root);
void link_finder_free(struct link_finder *finder);
