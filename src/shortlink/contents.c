#include "shortlink/contents.h"

void link_contents_init(struct link_contents *contents)
{
    link_index_init(&contents->links);
    link_index_init(&contents->removed);
    contents->urls = (struct url_index){0};
    contents->counter = (struct link_counter){0};
}

void link_contents_clear(struct link_contents *contents)
{
    link_index_clear(&contents->links);
    link_index_clear(&contents->removed);
    url_index_clear(&contents->urls);
    contents->counter = (struct link_counter){0};
}

bool link_contents_add_removed(struct link_contents *contents, struct slice code)
{
    return link_index_find(&contents->removed, code) ||
           link_index_add(&contents->removed, short_link_create(code, slice_of(""), 0));
}

bool link_contents_reserve(struct link_contents *contents, const struct link_contents *changes)
{
    return link_index_reserve(&contents->links, &changes->links) &&
           link_index_reserve(&contents->removed, &changes->removed);
}

void link_contents_merge(struct link_contents *contents, struct link_contents *changes)
{
    url_index_clear(&changes->urls);
    struct link_cursor cursor = {0};
    for (struct short_link *link;
         contents->urls.is_built && (link = link_index_next(&changes->links, &cursor));)
        url_index_replace(&contents->urls, link_index_find(&contents->links, short_link_code(link)),
                          link);
    link_index_merge(&contents->links, &changes->links);
    link_index_merge(&contents->removed, &changes->removed);
    contents->counter = changes->counter;
}

void link_contents_remove(struct link_contents *contents, struct short_link *link)
{
    url_index_replace(&contents->urls, link, NULL);
    link_index_remove(&contents->links, link);
}
