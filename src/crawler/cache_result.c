#include "crawler/cache_result.h"

#include "http/list.h"

/* `wanted` is a parameter's name, or "name=value". */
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
    return http_list_has(response, "Cache-Control", "no-store") ||
           http_list_has(response, "Cache-Control", "private");
}

static struct slice unquoted(struct slice name)
{
    bool is_quoted = name.length >= 2 && name.data[0] == '"';
    return is_quoted ? (struct slice){name.data + 1, name.length - 2} : name;
}

enum cache_result cache_result_of(const struct http_head *response, const char *cache)
{
    /* The nearest cache writes the last entry. Only that entry counts, since caches behind it may
     * have the same name. */
    struct slice entry = slice_of("");
    struct http_list list = http_list_named(response, "Cache-Status");
    for (struct slice item; http_list_next(&list, &item);)
        entry = item;
    if (!slice_is(unquoted(slice_trim(slice_split(&entry, ';'))), cache))
        return RESULT_NONE;
    if (has_parameter(entry, "hit"))
        return RESULT_HIT;
    if (has_parameter(entry, "stored"))
        return has_parameter(entry, "fwd=stale") ? RESULT_REFRESHED : RESULT_STORED;
    if (forbids_storing(response))
        return RESULT_UNCACHEABLE;
    if (has_parameter(entry, "fwd-status=304"))
        return RESULT_REFRESHED;
    bool is_old_copy = has_parameter(entry, "fwd=stale") && has_parameter(entry, "ttl") &&
                       !has_parameter(entry, "collapsed");
    return is_old_copy ? RESULT_STALE_ON_ERROR : RESULT_MISS;
}
