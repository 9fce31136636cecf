/* A template is text with values of a request in it. It is compiled for the place where its result
 * lands, and each value is escaped for that place. A value is never read as a template.
 *
 * One thread compiles a template. It is then immutable, and any thread may expand it. */
#pragma once

#include "route/value.h"

#define TEMPLATE_MAX_VALUES 64

enum template_place {
    PLACE_TEXT,       /* nothing is escaped */
    PLACE_KEY,        /* the same, but the path is normalised, and with no value there is no key */
    PLACE_HEADER,     /* a header's value */
    PLACE_ATTRIBUTES, /* a header such as Set-Cookie, in which ; and , separate attributes */
    PLACE_LINK,       /* the same, with URLs between < and > */
    PLACE_REFRESH,    /* the same, with a URL after url= */
    PLACE_HOST,       /* a host with an optional port */
    PLACE_URL,        /* a URL for the client: whole, or from its path on */
    PLACE_TARGET,     /* a path and a query for the backend */
    PLACE_HTML,       /* also XML */
    PLACE_JSON,
    PLACE_JAVASCRIPT,
};

/* Where a part stands within its place. The parts of a URL are in their order. */
enum template_position {
    IN_TEXT,
    IN_QUOTES,
    IN_TAG, /* of HTML, outside quotes */
    IN_SCHEME,
    IN_HOST,
    IN_PATH,
    IN_QUERY,     /* as a whole parameter, or several */
    IN_PARAMETER, /* within one */
    IN_FRAGMENT,
};

struct template_part {
    struct value value; /* VALUE_NONE for literal text */
    struct slice text;  /* the literal text, or what stands in for a value that is empty */
    enum template_position position;
};

typedef ARRAY_OF(struct template_part) template_parts;

struct template
{
    struct slice text; /* as a file would spell it */
    template_parts parts;
    enum template_place place;
    unsigned values;  /* the set of the kinds of its values */
    bool keeps_query; /* the client's query is added to that of a PLACE_TARGET */
};

struct expansion {
    struct slice text;
    const char *fault; /* NULL, or why a value cannot stand in a URL; `text` is then empty */
};

/* `parts` alternates between literal text, which may be empty, and up to TEMPLATE_MAX_VALUES
 * values. It starts and ends with literal text, and may be overwritten. Returns NULL if memory ran
 * out, or with `*problem` set to the end of a sentence about the text. */
const struct template *template_compile(template_parts parts, enum template_place place,
                                        struct arena *arena, const char **problem);

/* A copy that shares no memory with the original. NULL if `template` is NULL or memory ran out. */
const struct template *template_copy(const struct template *template, struct arena *arena);

/* The result is in the request's arena or in the template. If memory runs out, that arena is marked
 * as failed. */
struct expansion template_expand(const struct template *template,
                                 const struct value_source *source);

/* The place for the value of the header with this name, and for a body of this type. */
enum template_place template_place_of_header(struct slice name);
enum template_place template_place_of_body(struct slice content_type);

/* Whether `template`, which may be NULL, has a value of a kind in the set. */
static inline bool template_uses(const struct template *template, unsigned values)
{
    return template && (template->values & values);
}

static inline bool template_is_literal(const struct template *template)
{
    return template->values == 0;
}
