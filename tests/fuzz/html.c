/* Fuzzes the search for links in an HTML page. */
#include "crawler/html.h"

#include "support/urls.h"

void fuzz(struct slice input, struct arena *arena)
{
    HOLDS(html_links(input, slice_of("http://site.test/a/b?c"), check_is_resolved, arena));
}
