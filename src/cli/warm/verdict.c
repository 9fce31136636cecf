#include "cli/warm/verdict.h"

#include "http/list.h"

/* `wanted` is a key, or a key with its value. */
static bool has_parameter(struct slice rest, const char *wanted)
{
    while (rest.length > 0) {
        struct slice parameter = slice_trim(slice_split(&rest, ';'));
        if (slice_is(parameter, wanted) || slice_is(slice_split(&parameter, '='), wanted))
            return true;
    }
    return false;
}

static bool forbids_storing(const struct http_head *response)
{
    struct http_list list = http_list_named(response, "Cache-Control");
    for (struct slice item; http_list_next(&list, &item);) {
        if (slice_is_any_case(item, "no-store") || slice_is_any_case(item, "private"))
            return true;
    }
    return false;
}

static struct slice unquoted(struct slice name)
{
    bool is_quoted = name.length >= 2 && name.data[0] == '"';
    return is_quoted ? (struct slice){name.data + 1, name.length - 2} : name;
}

enum cache_verdict verdict_of(const struct http_head *response, const char *cache)
{
    /* The nearest cache comes last. Tiers behind it may have the same name. */
    struct slice said = slice_of("");
    struct http_list list = http_list_named(response, "Cache-Status");
    for (struct slice item; http_list_next(&list, &item);)
        said = item;
    if (!slice_is(unquoted(slice_trim(slice_split(&said, ';'))), cache))
        return VERDICT_NONE;
    if (has_parameter(said, "hit"))
        return VERDICT_HIT;
    if (has_parameter(said, "stored"))
        return has_parameter(said, "fwd=stale") ? VERDICT_RENEWED : VERDICT_STORED;
    if (forbids_storing(response))
        return VERDICT_FORBIDDEN;
    if (has_parameter(said, "fwd-status=304"))
        return VERDICT_RENEWED;
    bool is_old_copy = has_parameter(said, "fwd=stale") && has_parameter(said, "ttl") &&
                       !has_parameter(said, "collapsed");
    return is_old_copy ? VERDICT_RESCUED : VERDICT_MISSED;
}
