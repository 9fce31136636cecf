/* Sitemaps as sitemaps.org has them: a urlset, a sitemapindex or a URL on each line, any of which
 * may be gzipped. It sees only bytes. */
#pragma once

#include "base/slice.h"

#define MAX_SITEMAP_SIZE ((size_t)50 << 20)

enum sitemap_entry {
    SITEMAP_PAGE,
    SITEMAP_NESTED,
};

typedef void sitemap_callback(enum sitemap_entry kind, struct slice location, void *context);

/* Gives each entry, decoded but not checked. Returns NULL, or what is wrong with the sitemap; the
 * entries before that point have then been given. */
const char *sitemap_read(struct slice bytes, sitemap_callback *on_entry, void *context);
