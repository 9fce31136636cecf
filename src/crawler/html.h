/* Finds the URLs that an HTML page links to or embeds. The page may be in UTF-8 or any other
 * superset of ASCII. It does no I/O, and any thread may call it. */
#pragma once

#include "base/slice.h"

/* Calls `on_link` with each http or https link, in the page's order and resolved by url_resolve.
 * `url` is the page's own URL. Returns false if memory ran out. */
bool html_links(struct slice html, struct slice url,
                void (*on_link)(struct slice link, void *context), void *context);
