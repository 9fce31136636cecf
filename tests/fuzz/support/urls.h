/* Assertions about a URL that is about to be requested. */
#pragma once

#include "fuzz.h"
#include "http/syntax.h"
#include "http/url.h"

/* Checks that the URL resolves to itself, and is safe to put in a request head. */
static inline void check_is_resolved(struct slice url, void *arena)
{
    struct text *again = new_text(arena);
    HOLDS(url.length <= MAX_URL_LENGTH && http_target_length(url) == url.length);
    HOLDS(url_resolve(slice_of(""), url, again) && slice_equal(text_slice(again), url));
    struct url parts = url_parts(url);
    HOLDS(parts.host.length > 0 && lies_within(parts.host, parts.authority));
    HOLDS(parts.port > 0 && parts.port <= UINT16_MAX);
    HOLDS(slice_starts_with(parts.target, "/") && !has_byte(url, '#'));
}
