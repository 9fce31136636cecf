/* The part of template.c that knows URLs. Nothing else may include it. */
#pragma once

#include "route/template.h"

/* A URL has a few more parts than were written, since literal text is cut where the URL's own parts
 * end, and since ${request.url} stands for several values. */
#define TEMPLATE_MAX_PARTS (2 * TEMPLATE_MAX_VALUES + 16)

/* Fills the template's parts, which have room for TEMPLATE_MAX_PARTS. Returns NULL or a problem. */
const char *template_compile_url(struct template *template, template_parts written);

struct expansion template_expand_url(const struct template *template,
                                     const struct value_source *source);
