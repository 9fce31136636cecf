#include "crawler/tags.h"

#include <ctype.h>

#include "base/scan.h"

static struct slice parse_value(struct slice *rest)
{
    scan_while(rest, BLANKS);
    if (scan_skip(rest, "\""))
        return scan_past(rest, "\"");
    return scan_skip(rest, "'") ? scan_past(rest, "'") : scan_until(rest, BLANKS ">");
}

static bool parse_attribute(struct slice *rest, struct slice *name, struct slice *value)
{
    scan_while(rest, BLANKS "/");
    if (rest->length == 0 || rest->data[0] == '>')
        return false;
    *name = scan_take(rest, 1);
    name->length += scan_until(rest, BLANKS "/>=").length;
    scan_while(rest, BLANKS);
    *value = scan_skip(rest, "=") ? parse_value(rest) : slice_of("");
    return true;
}

bool tag_attribute(const struct tag *tag, const char *name, struct slice *value)
{
    struct slice rest = tag->attributes;
    for (struct slice found; parse_attribute(&rest, &found, value);) {
        if (slice_is_any_case(found, name))
            return true;
    }
    return false;
}

/* Returns false if the document ends inside the tag. */
static bool parse_tag(struct slice *rest, struct tag *tag)
{
    tag->name = scan_until(rest, BLANKS "/>");
    const char *start = rest->data;
    struct slice name, value;
    while (parse_attribute(rest, &name, &value))
        continue;
    tag->attributes = slice_between(start, rest->data);
    return scan_skip(rest, ">");
}

static void skip_comment(struct slice *rest)
{
    if (scan_skip(rest, ">") || scan_skip(rest, "->"))
        return;
    do {
        scan_past(rest, "--");
        scan_while(rest, "-");
    } while (rest->length > 0 && !scan_skip(rest, ">") && !scan_skip(rest, "!>"));
}

static bool is_at(struct slice rest, const char *opening, const char *name)
{
    return scan_skip(&rest, opening) && scan_skip(&rest, name) && rest.length > 0 &&
           is_one_of(rest.data[0], BLANKS "/>");
}

/* Skips to the script's end tag. After "<!--", a script may contain a nested <script>, whose end
 * tag does not end the outer one. */
static void skip_script(struct slice *rest)
{
    bool is_escaped = false;
    bool is_nested = false;
    for (; scan_until(rest, "<-"), rest->length > 0; scan_take(rest, 1)) {
        if (slice_starts_with(*rest, "<!--")) {
            is_escaped = true;
        } else if (slice_starts_with(*rest, "-->")) {
            is_escaped = is_nested = false;
        } else if (is_at(*rest, "<", "script")) {
            is_nested = is_escaped;
        } else if (is_at(*rest, "</", "script")) {
            if (!is_nested)
                return;
            is_nested = false;
        }
    }
}

static void skip_text_of(struct slice name, struct slice *rest)
{
    static const char *const textual[] = {"style",  "textarea", "title",   "xmp",
                                          "iframe", "noembed",  "noframes"};
    if (slice_is_any_case(name, "script"))
        skip_script(rest);
    else if (slice_is_any_case(name, "plaintext"))
        scan_take(rest, rest->length);
    for (size_t i = 0; i < LENGTH_OF(textual); i++) {
        if (!slice_is_any_case(name, textual[i]))
            continue;
        while (scan_until(rest, "<"), rest->length > 0 && !is_at(*rest, "</", textual[i]))
            scan_take(rest, 1);
    }
}

static bool is_foreign(const struct tag *tag)
{
    return slice_is_any_case(tag->name, "svg") || slice_is_any_case(tag->name, "math");
}

static void enter(struct tags *tags, const struct tag *tag)
{
    struct slice attributes = tag->attributes;
    bool looks_closed = attributes.length > 0 && attributes.data[attributes.length - 1] == '/';
    if (is_foreign(tag))
        tags->foreign_depth += !looks_closed;
    else if (!looks_closed || tags->foreign_depth == 0)
        skip_text_of(tag->name, &tags->rest);
}

static bool is_at_letter(struct slice rest)
{
    return rest.length > 0 && isalpha((unsigned char)rest.data[0]);
}

/* Skips whatever follows a "<" and is not a start tag. */
static void skip_other(struct tags *tags)
{
    struct slice *rest = &tags->rest;
    struct tag tag;
    if (scan_skip(rest, "!--")) {
        skip_comment(rest);
    } else if (tags->foreign_depth > 0 && scan_skip(rest, "![CDATA[")) {
        scan_past(rest, "]]>");
    } else if (scan_skip(rest, "/")) {
        if (!is_at_letter(*rest))
            scan_past(rest, ">");
        else if (parse_tag(rest, &tag) && is_foreign(&tag) && tags->foreign_depth > 0)
            tags->foreign_depth--;
    } else if (scan_skip(rest, "!") || scan_skip(rest, "?")) {
        scan_past(rest, ">");
    }
}

bool tags_next(struct tags *tags, struct tag *tag)
{
    while (scan_past(&tags->rest, "<"), tags->rest.length > 0) {
        if (!is_at_letter(tags->rest)) {
            skip_other(tags);
        } else if (parse_tag(&tags->rest, tag)) {
            enter(tags, tag);
            return true;
        }
    }
    return false;
}
