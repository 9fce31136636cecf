/* Makes the pools that the daemon fetches URLs through. For the loading thread. */
#pragma once

#include "config/setting.h"
#include "config/url_config.h"

/* Gives the URL a pool, and sets `url->pool`. `name` is the setting's whole name, such as
 * acme.directory, and is copied. An https server is verified by the authorities in `ca`, or by the
 * system's if `ca` is not set. Does nothing if the URL is not set. */
void add_url_pool(struct reader *reader, struct config *config, const char *name,
                  struct url_config *url, const struct pem_file *ca);
