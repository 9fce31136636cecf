#include "shortlink/url_index.h"

#include "shortlink/counter.h"

struct short_link *preferred_link(struct short_link *first, struct short_link *second)
{
    if (!first || !second)
        return first ? first : second;
    if (first->is_given != second->is_given)
        return first->is_given ? first : second;
    if (first->code_length != second->code_length)
        return first->code_length < second->code_length ? first : second;
    return memcmp(first->bytes, second->bytes, first->code_length) < 0 ? first : second;
}

void url_index_clear(struct url_index *urls)
{
    table_free(&urls->links);
    urls->is_built = false;
}

static void put(struct url_index *urls, struct short_link *link, bool has_aliases)
{
    link->has_aliases = has_aliases;
    if (!table_put(&urls->links, short_link_url(link), link))
        url_index_clear(urls);
}

static void add(struct url_index *urls, struct short_link *link)
{
    if (!urls->is_built || !is_counter_code(short_link_code(link)))
        return;
    struct short_link *other = table_get(&urls->links, short_link_url(link));
    put(urls, preferred_link(link, other), other != NULL);
}

bool url_index_find(struct url_index *urls, const struct link_index *index, struct slice url,
                    struct short_link **link)
{
    if (!urls->is_built) {
        urls->is_built = true;
        struct link_cursor cursor = {0};
        for (struct short_link *each; (each = link_index_next(index, &cursor));)
            add(urls, each);
    }
    *link = table_get(&urls->links, url);
    return urls->is_built;
}

/* Only the preferred link of a URL is kept. If it leaves and the URL has other codes, the next
 * search builds the index again. */
void url_index_replace(struct url_index *urls, const struct short_link *old,
                       struct short_link *link)
{
    if (old && table_get(&urls->links, short_link_url(old)) == old) {
        if (link && slice_equal(short_link_url(link), short_link_url(old))) {
            put(urls, link, old->has_aliases);
            return;
        }
        if (old->has_aliases)
            url_index_clear(urls);
        else
            table_remove(&urls->links, short_link_url(old));
    }
    if (link)
        add(urls, link);
}
