/* Reads the links and the text of a page, which it decodes and parses once for both. Only the main
 * thread may call it. */
#pragma once

#include "crawler/fetch.h"
#include "crawler/html.h"
#include "crawler/links.h"
#include "crawler/search/page_text.h"

/* Frees the response's body as soon as that is decoded. `text` must be empty, or NULL if only the
 * links are wanted. */
enum html_status content_read(struct fetched *response, struct link_finder *links,
                              struct page_text *text);
