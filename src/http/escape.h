/* Escapes text for a URL, a header, HTML, JSON or JavaScript. Text that needs no change is returned
 * without a copy. If memory runs out, the result is empty and the arena is marked as failed. Any
 * thread. */
#pragma once

#include "base/arena.h"

/* Percent-encodes every byte but letters, digits, "-._~" and the bytes of `kept`. A % in `kept`
 * keeps only those that start an escape. */
struct slice escape_url(struct slice text, const char *kept, struct arena *arena);

/* For `kept`: what may stand in a path, and in a query. */
#define URL_PATH_CHARACTERS "/%!$&'()*+,;=:@[]"
#define URL_QUERY_CHARACTERS URL_PATH_CHARACTERS "?{}|^`"

/* Percent-encodes control characters and the bytes of `escaped`. */
struct slice escape_header(struct slice text, const char *escaped, struct arena *arena);

/* For the inside of a header's quoted string (RFC 9110, 5.6.4). */
struct slice escape_quoted(struct slice text, struct arena *arena);

/* For text and quoted attributes of HTML or XML, and for an attribute without quotes. */
struct slice escape_html(struct slice text, struct arena *arena);
struct slice escape_html_unquoted(struct slice text, struct arena *arena);

/* For the inside of a string of JSON. Broken UTF-8 becomes U+FFFD. */
struct slice escape_json(struct slice text, struct arena *arena);

/* The same for any kind of string in JavaScript. Of ASCII only letters, digits and "-._~" stay, so
 * the result cannot call or assign anything even if it stands outside a string. */
struct slice escape_javascript(struct slice text, struct arena *arena);
