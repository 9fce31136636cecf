/* Parses the sitemap formats of sitemaps.org: a urlset, a sitemapindex, or a URL on each line. Each
 * may be gzipped. It opens no file and no connection, and any thread may call it. */
#pragma once

#include "base/text.h"

#define MAX_SITEMAP_SIZE ((size_t)50 << 20)
#define GZIP_MAGIC "\x1f\x8b"

enum sitemap_entry {
    SITEMAP_PAGE,
    SITEMAP_NESTED,
};

typedef void sitemap_callback(enum sitemap_entry kind, struct slice location, void *context);

/* Unpacks `bytes` in place, and calls `on_entry` with each entry, decoded but not validated. On
 * failure it writes what is wrong to `problem`, which must be empty. Entries before the fault have
 * then been passed to `on_entry`. */
bool sitemap_read(struct text *bytes, sitemap_callback *on_entry, void *context,
                  struct text *problem);
