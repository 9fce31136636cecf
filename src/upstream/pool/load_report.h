/* Parses the load that a backend reports. Anything but a finite number from 0 up gives NAN. Any
 * thread may call these. */
#pragma once

#include "config/config.h"

double load_from_text(struct slice text);

/* `field` is a key of the top object, or else a path of keys with dots between them. */
double load_from_json(struct slice document, const char *field);

/* If the source is a header, reads that header and removes it from the head. */
double load_take_from_head(const struct load_source *source, struct http_head *head);
