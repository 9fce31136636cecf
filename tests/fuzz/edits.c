/* Fuzzes the edits of a peer's text: of a Set-Cookie value, of a query, and each kind of escape. */
#include "base/utf8.h"
#include "http/escape.h"
#include "http/set_cookie.h"
#include "http/syntax.h"
#include "route/path.h"
#include "route/query.h"
#include "support/fuzz.h"

static void check_cookie(struct slice cookie, struct arena *arena)
{
    struct slice value;
    struct slice edited = set_cookie_put(cookie, "Path", slice_of("/a"), arena);
    HOLDS(slice_equal(set_cookie_name(edited), set_cookie_name(cookie)));
    HOLDS(set_cookie_find(edited, "path", &value) && slice_is(value, "/a"));
    HOLDS(!set_cookie_find(set_cookie_remove(edited, "Path", arena), "Path", &value));
}

static void check_query(struct slice target, struct arena *arena)
{
    slice_list patterns = {&(struct slice)SLICE("utm_*"), 1};
    struct slice kept = query_remove(target, patterns, arena);
    HOLDS(kept.length <= target.length && slice_equal(query_remove(kept, patterns, arena), kept));

    struct slice merged = query_merge(slice_of("id=1"), target, arena);
    HOLDS(slice_is(slice_split(&merged, '&'), "id=1"));
    while (merged.length > 0)
        HOLDS(!slice_starts_with(slice_split(&merged, '&'), "id="));
}

static void check_escapes(struct slice text, struct arena *arena)
{
    struct slice in_url = escape_url(text, "", arena);
    HOLDS(has_byte(text, '\0') || slice_equal(query_decode(in_url, arena), text));
    struct slice in_header = escape_quoted(text, arena);
    HOLDS(http_value_length(in_header) == in_header.length);
    struct slice in_html = escape_html(text, arena);
    HOLDS(utf8_is_valid(in_html) && !has_byte(in_html, '<') && !has_byte(in_html, '"'));
    struct slice in_json = escape_json(text, arena);
    HOLDS(utf8_is_valid(in_json) && http_value_length(in_json) == in_json.length);
    struct slice in_script = escape_javascript(text, arena);
    HOLDS(utf8_is_valid(in_script) && slice_length_before(in_script, "(=`'$") == in_script.length);
}

void fuzz(struct slice input, struct arena *arena)
{
    check_cookie(input, arena);
    check_query(input, arena);
    check_escapes(input, arena);
}
