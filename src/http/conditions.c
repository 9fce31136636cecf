#include "http/conditions.h"

#include "http/date.h"
#include "http/etag.h"
#include "http/list.h"

bool http_precondition_fails(const struct http_head *request, const struct http_head *response)
{
    struct http_list tags = http_list_named(request, "If-Match");
    bool has_tags = false;
    for (struct slice tag; http_list_next(&tags, &tag); has_tags = true) {
        if (slice_is(tag, "*") ||
            (!slice_starts_with(tag, "W/") && slice_equal(tag, http_head_value(response, "ETag"))))
            return false;
    }
    time_t since;
    time_t modified;
    return has_tags || (http_date_parse(http_head_value(request, "If-Unmodified-Since"), &since) &&
                        http_date_parse(http_head_value(response, "Last-Modified"), &modified) &&
                        modified > since);
}

bool http_is_unmodified(const struct http_head *request, const struct http_head *response)
{
    if (response->status < 200 || response->status > 299)
        return false;
    struct http_list tags = http_list_named(request, "If-None-Match");
    struct slice ours = slice_of("");
    bool has_tags = false;
    for (struct slice tag; http_list_next(&tags, &tag); has_tags = true) {
        if (!has_tags)
            ours = http_head_value(response, "ETag");
        if (slice_is(tag, "*") || etag_matches_weakly(tag, ours))
            return true;
    }
    time_t since;
    time_t modified;
    return !has_tags && http_date_parse(http_head_value(request, "If-Modified-Since"), &since) &&
           (http_date_parse(http_head_value(response, "Last-Modified"), &modified) ||
            http_date_parse(http_head_value(response, "Date"), &modified)) &&
           modified <= since;
}

/* Evaluates If-Range. A client must never join parts of two versions, so only a strong validator
 * matches. */
static bool is_same_version(const struct http_head *request, const struct http_head *response)
{
    struct slice wanted = http_head_value(request, "If-Range");
    if (wanted.length == 0)
        return true;
    if (slice_starts_with(wanted, "\""))
        return slice_equal(wanted, http_head_value(response, "ETag"));
    time_t modified;
    time_t sent;
    return slice_equal(wanted, http_head_value(response, "Last-Modified")) &&
           http_date_parse(wanted, &modified) &&
           http_date_parse(http_head_value(response, "Date"), &sent) && modified < sent;
}

bool http_single_range(const struct http_head *request, uint64_t length, struct byte_range *range)
{
    struct slice rest = http_head_value(request, "Range");
    if (rest.length == 0 || !slice_is_any_case(slice_split(&rest, '='), "bytes") ||
        !memchr(rest.data, '-', rest.length))
        return false;
    struct slice from = slice_trim(slice_split(&rest, '-'));
    uint64_t first = 0;
    uint64_t last = INT64_MAX;
    if ((from.length > 0 && !slice_to_number(from, &first)) ||
        ((rest.length > 0 || from.length == 0) && !slice_to_number(rest, &last)) || last < first)
        return false;
    *range = from.length > 0 ? (struct byte_range){first, MIN(last + 1, length)}
                             : (struct byte_range){length - MIN(last, length), length};
    return true;
}

enum range_result http_range_of(const struct http_head *request, const struct http_head *response,
                                uint64_t length, struct byte_range *range)
{
    if (response->status != 200 || length == 0 || !http_single_range(request, length, range) ||
        !is_same_version(request, response))
        return RANGE_WHOLE;
    return range->start < length ? RANGE_PART : RANGE_UNSATISFIABLE;
}

bool http_content_range(const struct http_head *response, struct byte_range *range,
                        uint64_t *length)
{
    struct slice rest = http_head_value(response, "Content-Range");
    uint64_t last;
    if (!slice_is_any_case(slice_split(&rest, ' '), "bytes") ||
        !slice_to_number(slice_split(&rest, '-'), &range->start) ||
        !slice_to_number(slice_split(&rest, '/'), &last) || !slice_to_number(rest, length))
        return false;
    range->end = last + 1;
    return range->start < range->end && range->end <= *length;
}
