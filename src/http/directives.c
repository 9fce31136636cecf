#include "http/directives.h"

#include "http/list.h"

#define AT(member) offsetof(struct directives, member)

static const struct {
    const char *name;
    size_t offset;
    bool has_seconds;
} known[] = {
    {"max-age", AT(max_age), true},
    {"s-maxage", AT(s_maxage), true},
    {"stale-while-revalidate", AT(stale_while_revalidate), true},
    {"stale-if-error", AT(stale_if_error), true},
    {"max-stale", AT(max_stale), true},
    {"min-fresh", AT(min_fresh), true},
    {"public", AT(is_public), false},
    {"private", AT(is_private), false},
    {"no-store", AT(no_store), false},
    {"no-cache", AT(no_cache), false},
    {"no-transform", AT(no_transform), false},
    {"must-revalidate", AT(must_revalidate), false},
    {"proxy-revalidate", AT(proxy_revalidate), false},
    {"must-understand", AT(must_understand), false},
    {"only-if-cached", AT(only_if_cached), false},
};

int64_t delta_seconds(struct slice text)
{
    int64_t seconds = text.length > 0 ? 0 : NOT_GIVEN;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return NOT_GIVEN;
        seconds = MIN(MAX_DELTA_SECONDS, seconds * 10 + (text.data[i] - '0'));
    }
    return seconds;
}

static void parse_seconds(int64_t *seconds, struct slice value)
{
    if (value.length >= 2 && value.data[0] == '"' && value.data[value.length - 1] == '"')
        value = (struct slice){value.data + 1, value.length - 2};
    int64_t given = delta_seconds(value);
    *seconds = given == NOT_GIVEN ? 0 : *seconds == NOT_GIVEN ? given : MIN(given, *seconds);
}

static void parse_directive(struct directives *directives, struct slice item)
{
    struct slice value = item;
    struct slice name = slice_split(&value, '=');
    if (slice_is_any_case(item, "max-stale")) {
        directives->max_stale = MAX_DELTA_SECONDS;
        return;
    }
    for (size_t i = 0; i < LENGTH_OF(known); i++) {
        if (!slice_is_any_case(slice_trim(name), known[i].name))
            continue;
        void *member = (char *)directives + known[i].offset;
        directives->has_any = true;
        if (known[i].has_seconds)
            parse_seconds(member, value);
        else
            *(bool *)member = true;
    }
}

/* Some servers separate directives with semicolons. Their private and no-store must still apply. */
static void parse_semicolon_directives(struct directives *directives, struct slice item)
{
    if (!memchr(item.data, ';', item.length) || memchr(item.data, '"', item.length))
        return;
    while (item.length > 0) {
        struct slice part = slice_trim(slice_split(&item, ';'));
        if (slice_is_any_case(part, "private") || slice_is_any_case(part, "no-store"))
            parse_directive(directives, part);
    }
}

struct directives directives_parse(const struct http_head *head, const char *field_name)
{
    struct directives directives = {.max_age = NOT_GIVEN,
                                    .s_maxage = NOT_GIVEN,
                                    .stale_while_revalidate = NOT_GIVEN,
                                    .stale_if_error = NOT_GIVEN,
                                    .max_stale = NOT_GIVEN,
                                    .min_fresh = NOT_GIVEN};
    struct http_list list = http_list_named(head, field_name);
    for (struct slice item; http_list_next(&list, &item);) {
        parse_directive(&directives, item);
        parse_semicolon_directives(&directives, item);
    }
    return directives;
}
