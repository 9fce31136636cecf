#include "shortlink/code.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "config/counter_code.h"
#include "http/url.h"
#include "route/path.h"

struct generated_code code_for_attempt(struct slice url, unsigned attempt)
{
    struct generated_code code = {0};
    uint64_t hash = hash_seeded(url, attempt);
    for (size_t i = 0; i < GENERATED_CODE_LENGTH; i++, hash /= CODE_BASE)
        code.string[i] = CODE_DIGITS[hash % CODE_BASE];
    return code;
}

/* A free code does not end the search, since the link that once collided may have been removed. */
bool code_generate(struct slice url, code_lookup *lookup, void *context,
                   struct generated_code *code)
{
    bool has_free = false;
    for (unsigned attempt = 0; attempt < CODE_ATTEMPTS; attempt++) {
        struct generated_code candidate = code_for_attempt(url, attempt);
        struct slice existing = lookup(context, slice_of(candidate.string));
        if (slice_equal(existing, url)) {
            *code = candidate;
            return true;
        }
        if (existing.length == 0 && !has_free) {
            *code = candidate;
            has_free = true;
        }
    }
    return has_free;
}

bool is_web_url(struct slice text)
{
    return url_split(text, &(struct url){0});
}

static bool has_any(struct slice text, const char *characters)
{
    return slice_length_before(text, characters) < text.length;
}

static bool is_ascii(struct slice text)
{
    return utf8_count(text) == text.length && utf8_is_printable(text);
}

const char *code_normalise(struct slice *code, struct arena *arena)
{
    struct slice path = *code;
    if (!utf8_is_printable(path))
        return "has a control character or is not UTF-8; mend it, or save the file as UTF-8";
    if (has_any(path, "?#"))
        return "has a query or a fragment, and only paths are matched; remove it";
    struct url url;
    if (url_split(path, &url))
        path = url.target;
    path = path_normalise(ARENA_JOIN(arena, SLICE("/"), path), arena);
    if (arena->failed)
        return NO_MEMORY;
    if (path.length <= 1)
        return "is empty; give / a route of its own, with a redirect";
    if (path.length - 1 > MAX_CODE_LENGTH)
        return "is over 1024 bytes long; shorten it";
    *code = slice_from(path, 1);
    return NULL;
}

const char *target_fault(struct slice url)
{
    struct url parts;
    if (!url_split(url, &parts))
        return "does not start with http:// or https://; give a whole URL";
    struct slice authority = parts.authority;
    if (authority.length == 0 || authority.data[0] == ':')
        return "has no host; give a whole URL, such as https://example.com/a";
    if (has_any(authority, "@"))
        return "has a user name, which would hide its true host; remove it";
    if (!is_ascii(url) || has_any(url, " \"<>\\"))
        return "has a space, a control character, one of \"<>\\ or bytes that are not UTF-8; "
               "write it as an escape, such as %20";
    return url.length > MAX_TARGET_URL_LENGTH ? "is over 2048 bytes long; shorten it" : NULL;
}

static void add_escape(struct text *out, char byte)
{
    text_printf(out, "%%%02X", (unsigned char)byte);
}

/* Percent-encodes bytes that are not ASCII, since people paste URLs as browsers show them,
 * decoded. */
const char *target_normalise(struct slice *url, struct arena *arena)
{
    struct url parts;
    if (!url_split(*url, &parts) || is_ascii(*url) || !utf8_is_printable(*url))
        return target_fault(*url);
    if (!is_ascii(parts.authority))
        return "has a host that is not ASCII; give its xn-- form";
    struct text escaped = {0};
    for (size_t i = 0; i < url->length; i++) {
        if (isascii(url->data[i]))
            text_add_repeated(&escaped, url->data[i], 1);
        else
            add_escape(&escaped, url->data[i]);
    }
    struct slice kept = ARENA_JOIN(arena, text_slice(&escaped));
    const char *fault = escaped.failed || arena->failed ? NO_MEMORY : target_fault(kept);
    text_free(&escaped);
    if (!fault)
        *url = kept;
    return fault;
}

void code_write(struct slice code, struct text *out)
{
    while (code.length > 0) {
        size_t length = strchr("?#", code.data[0]) ? 0 : utf8_printable_length(code);
        if (text_file_trim((struct slice){code.data, length}).length == 0)
            length = 0; /* an import would trim a space of any kind */
        if (length == 0)
            add_escape(out, code.data[0]);
        text_add(out, (struct slice){code.data, length});
        code = slice_from(code, MAX(length, 1));
    }
}
