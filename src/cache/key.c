#include "cache/key.h"

#include <ctype.h>
#include <stdlib.h>

#include "http/coding.h"
#include "http/list.h"
#include "http/url.h"

#define MAX_SORTED 16

static void lower(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)tolower((unsigned char)bytes[i]);
}

struct slice cache_key(struct slice scheme, struct slice host, struct slice target,
                       struct arena *arena)
{
    struct slice name = http_host_name(host);
    if (slice_is(slice_from(host, name.length), scheme.length == strlen("https") ? ":443" : ":80"))
        host = name;
    struct slice key = ARENA_JOIN(arena, scheme, SLICE("://"), host,
                                  slice_of(slice_starts_with(target, "/") ? "" : "/"), target);
    if (key.length > 0)
        lower((char *)key.data, scheme.length + strlen("://") + host.length);
    return key;
}

struct slice cache_key_of_url(struct slice url, struct arena *arena)
{
    struct url parts;
    if (!url_split(slice_split(&url, '#'), &parts))
        return slice_of("");
    return cache_key(slice_of(parts.is_secure ? "https" : "http"), parts.authority, parts.target,
                     arena);
}

/* An origin that compresses may forget its Vary, and not every client can decode every coding. */
struct slice vary_names(const struct http_head *response, struct arena *arena)
{
    struct text names = {0};
    struct http_list list = http_list_named(response, "Vary");
    for (struct slice name; http_list_next(&list, &name);) {
        text_add_string(&names, names.length > 0 ? "," : "");
        text_add(&names, name);
    }
    if (http_head_find(response, slice_of("Content-Encoding")) && !http_varies_by_coding(response))
        text_add_string(&names, names.length > 0 ? ",accept-encoding" : "accept-encoding");
    lower(names.data, names.length);
    struct slice kept = ARENA_JOIN(arena, text_slice(&names));
    arena->failed |= names.failed;
    text_free(&names);
    return kept;
}

static int compare_any_case(const void *first, const void *second)
{
    const struct slice *a = first;
    const struct slice *b = second;
    int order = strncasecmp(a->data, b->data, MIN(a->length, b->length));
    return order != 0 ? order : (a->length > b->length) - (a->length < b->length);
}

/* Content codings are sorted, since their order means nothing. Languages are not, since origins use
 * their order. */
static void describe_list(struct http_list list, struct text *out)
{
    bool is_of_codings = slice_is(list.name, "accept-encoding");
    size_t start = out->length;
    for (size_t count = MAX_SORTED; count == MAX_SORTED;) {
        struct slice items[MAX_SORTED];
        for (count = 0; count < MAX_SORTED && http_list_next(&list, &items[count]);)
            count++;
        if (is_of_codings)
            qsort(items, count, sizeof *items, compare_any_case);
        for (size_t i = 0; i < count; i++) {
            text_add(out, items[i]);
            text_add_string(out, ",");
        }
    }
    if (out->data && (is_of_codings || slice_is(list.name, "accept-language")))
        lower(out->data + start, out->length - start);
}

/* CGI and similar interfaces read X_Kind or X.Kind as X-Kind, so those can change the response
 * too. */
static void describe_lookalikes(struct slice name, const struct http_head *request,
                                struct text *out)
{
    ARRAY_EACH (field, request->fields) {
        if (http_names_are_alike(name, field->name) && !slice_equal_any_case(name, field->name)) {
            text_add_string(out, "\r");
            text_add(out, field->value);
        }
    }
}

void vary_describe(struct slice names, const struct http_head *request, struct text *out)
{
    while (names.length > 0) {
        struct slice name = slice_split(&names, ',');
        if (http_head_find(request, name)) {
            text_add_string(out, "=");
            describe_list((struct http_list){.head = request, .name = name}, out);
        }
        describe_lookalikes(name, request, out);
        text_add_string(out, "\n");
    }
}
