/* Reading a backend's load from what it says. Anything but a finite number from 0 up gives NAN. */
#pragma once

#include "config/config.h"

double load_from_text(struct slice text);

/* `field` is a key of the top object, or else a path of keys with dots between them. */
double load_from_json(struct slice document, const char *field);

/* For a source that is a header: reads it, and removes it from the head. */
double load_take_from_head(const struct load_source *source, struct http_head *head);
