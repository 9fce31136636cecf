/* Fuzzes the parsing of an HTML page, and the search for links in it. */
#include "crawler/html.h"

#include "crawler/links.h"
#include "support/urls.h"

static void find_in_piece(const GumboNode *root, void *finder)
{
    links_find(finder, root);
}

void fuzz(struct slice input, struct arena *arena)
{
    struct link_finder finder = {SLICE("http://site.test/a/b?c"), check_is_resolved,
                                 .context = arena};
    HOLDS(html_parse(input, find_in_piece, &finder) != HTML_NO_MEMORY && !finder.failed);
    link_finder_free(&finder);
}
