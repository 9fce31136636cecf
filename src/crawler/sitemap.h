/* Parses the sitemap formats of sitemaps.org: a urlset, a sitemapindex, or a URL on each line. Each
 * may be gzipped. It does no I/O, and any thread may call it. */
#pragma once

#include "base/slice.h"

#define MAX_SITEMAP_SIZE ((size_t)50 << 20)

enum sitemap_entry {
    SITEMAP_PAGE,
    SITEMAP_NESTED,
};

typedef void sitemap_callback(enum sitemap_entry kind, struct slice location, void *context);

/* Calls `on_entry` with each entry, decoded but not validated. Returns NULL, or what is wrong with
 * the sitemap. Entries before the error have already been passed to `on_entry`. */
const char *sitemap_read(struct slice bytes, sitemap_callback *on_entry, void *context);
