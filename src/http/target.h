/* Checks a request's Host and target, in any version of HTTP. Any thread may call it. */
#pragma once

#include "base/text.h"
#include "http/head.h"

/* Turns an absolute target into a Host and a path, which may then point into `storage`. The request
 * must have space for one more field. A failure sets the head's fault. */
bool http_normalize_target(struct http_head *request, struct text *storage);

/* Whether `host` may be the value of a Host field: empty, or a host with an optional port. */
bool http_is_valid_host(struct slice host);
