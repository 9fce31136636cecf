#include "crawler/frontier.h"

#include "base/macros.h"

static struct page *remember(struct frontier *frontier, struct slice url,
                             const struct page *found_on)
{
    struct page *page = arena_allocate(&frontier->arena, 1, sizeof *page);
    struct slice copy = {arena_copy(&frontier->arena, url), url.length};
    if (!page || !copy.data || !table_put(&frontier->known, copy, page)) {
        frontier->arena.failed = true;
        return NULL;
    }
    *page = (struct page){copy, .depth = found_on ? found_on->depth + 1 : 0, .found_on = found_on};
    return page;
}

static bool has_capacity(struct frontier *frontier, size_t count)
{
    frontier->has_overflowed |= count >= frontier->max_pages;
    return count < frontier->max_pages;
}

void frontier_add(struct frontier *frontier, struct slice url, const struct page *found_on)
{
    if (table_get(&frontier->known, url) || !has_capacity(frontier, frontier->known.count))
        return;
    struct page *page = remember(frontier, url, found_on);
    if (!page)
        return;
    *(frontier->first ? &frontier->last->next : &frontier->first) = page;
    frontier->last = page;
}

static const struct page *mark_taken(struct frontier *frontier, struct page *page)
{
    if (!page || !has_capacity(frontier, frontier->taken))
        return NULL;
    page->is_taken = true;
    frontier->taken++;
    return page;
}

const struct page *frontier_take(struct frontier *frontier)
{
    while (frontier->first && frontier->first->is_taken)
        frontier->first = frontier->first->next;
    return mark_taken(frontier, frontier->first);
}

const struct page *frontier_redirect(struct frontier *frontier, struct slice url,
                                     const struct page *from)
{
    struct page *page = table_get(&frontier->known, url);
    if (!page)
        page = remember(frontier, url, from);
    if (!page || page->is_taken)
        return NULL;
    page->depth = MIN(page->depth, from->depth);
    return mark_taken(frontier, page);
}

size_t frontier_total(const struct frontier *frontier)
{
    return MIN(frontier->known.count, frontier->max_pages);
}

void frontier_free(struct frontier *frontier)
{
    table_free(&frontier->known);
    arena_free(&frontier->arena);
}
