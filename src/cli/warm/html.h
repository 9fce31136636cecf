/* What a page links to or embeds. It sees only bytes, in UTF-8 or any other superset of ASCII. */
#pragma once

#include "base/slice.h"

/* Gives each http or https link, in the page's order and as url_resolve spells it. `url` is the
 * page's own. False if memory ran out. */
bool html_links(struct slice html, struct slice url,
                void (*on_link)(struct slice link, void *context), void *context);
