#include "http/url.h"

#include <ctype.h>

#include "base/scan.h"
#include "http/segment.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum spelling {
    AS_A_BROWSER,
    AS_WRITTEN,
};

struct reference {
    struct slice scheme;
    bool has_authority;
    struct slice authority;
    struct slice path;
    struct slice query; /* includes the '?', since an empty query differs from none */
};

static struct slice read_scheme(struct slice *rest)
{
    struct slice after = *rest;
    struct slice scheme = scan_while(&after, LETTERS_AND_DIGITS "+-.");
    if (scheme.length == 0 || !isalpha((unsigned char)scheme.data[0]) || !scan_skip(&after, ":"))
        return slice_of("");
    *rest = after;
    return scheme;
}

static struct reference split(struct slice rest)
{
    struct reference parts = {.scheme = read_scheme(&rest)};
    parts.has_authority = scan_skip(&rest, "//");
    parts.authority = parts.has_authority ? scan_until(&rest, "/?#") : slice_of("");
    parts.path = scan_until(&rest, "?");
    parts.query = rest;
    return parts;
}

/* Browsers ignore blanks around a URL and line breaks within it, and read backslashes as
 * slashes. */
static void tidy(struct slice raw, struct text *out)
{
    while (raw.length > 0 && (unsigned char)raw.data[0] <= ' ')
        scan_take(&raw, 1);
    while (raw.length > 0 && (unsigned char)raw.data[raw.length - 1] <= ' ')
        raw.length--;
    bool is_in_query = false;
    for (size_t i = 0; i < raw.length && raw.data[i] != '#'; i++) {
        char c = raw.data[i];
        is_in_query |= c == '?';
        if (!is_one_of(c, "\t\r\n"))
            text_add(out, (struct slice){c == '\\' && !is_in_query ? "/" : &c, 1});
    }
}

static bool read_authority(struct slice rest, struct url *url)
{
    const char *start = rest.data;
    bool is_bracketed = scan_skip(&rest, "[");
    const char *allowed = is_bracketed ? "0123456789abcdefABCDEF:." : LETTERS_AND_DIGITS "-._~";
    if (scan_while(&rest, allowed).length == 0 || (is_bracketed && !scan_skip(&rest, "]")))
        return false;
    url->host = slice_between(start, rest.data);
    uint64_t port = url_default_port(url->is_secure);
    if (rest.length > 0 && !scan_skip(&rest, ":"))
        return false;
    if (rest.length > 0 && !slice_to_number(rest, &port))
        return false;
    url->port = port;
    return port > 0 && port <= UINT16_MAX;
}

static bool add_scheme_and_host(const struct reference *parts, struct text *out)
{
    struct url url = {.is_secure = slice_is_any_case(parts->scheme, "https")};
    if ((!url.is_secure && !slice_is_any_case(parts->scheme, "http")) ||
        !read_authority(parts->authority, &url))
        return false;
    text_add_string(out, url.is_secure ? "https://" : "http://");
    for (size_t i = 0; i < url.host.length; i++)
        text_add_repeated(out, (char)tolower((unsigned char)url.host.data[i]), 1);
    if (url.port != url_default_port(url.is_secure))
        text_printf(out, ":%u", url.port);
    return true;
}

/* Existing escapes are left as they are, since the cache key distinguishes their spellings. */
static void add_encoded(struct slice bytes, const char *unsafe, enum spelling spelling,
                        struct text *out)
{
    if (spelling == AS_WRITTEN) {
        text_add(out, bytes);
        return;
    }
    for (size_t i = 0; i < bytes.length; i++) {
        unsigned char c = bytes.data[i];
        if (c <= ' ' || c > '~' || is_one_of((char)c, unsafe))
            text_printf(out, "%%%02X", c);
        else
            text_add(out, (struct slice){&bytes.data[i], 1});
    }
}

/* Adds `folder` and then `path`, as one path from the root and without dot segments. */
static void add_path(struct slice folder, struct slice path, enum spelling spelling,
                     struct text *out)
{
    static const char unsafe[] = "\"<>`{}";
    size_t root = out->length;
    text_add_string(out, "/");
    scan_skip(&folder, "/");
    scan_skip(&path, "/");
    add_encoded(folder, unsafe, spelling, out);
    add_encoded(path, unsafe, spelling, out);
    if (out->failed)
        return;
    struct resolved_path resolved =
        path_resolve(slice_from(text_slice(out), root),
                     spelling == AS_A_BROWSER ? PATH_ESCAPED_DOTS : 0, out->data + root);
    text_truncate(out, root + resolved.path.length);
}

static struct slice folder_of(struct slice path)
{
    while (path.length > 0 && path.data[path.length - 1] != '/')
        path.length--;
    return path;
}

static bool combine(const struct reference *base, struct reference parts, enum spelling spelling,
                    struct text *out)
{
    struct slice folder = slice_of("");
    if (parts.scheme.length == 0)
        parts.scheme = base->scheme;
    if (!parts.has_authority) {
        if (!slice_equal_any_case(parts.scheme, base->scheme))
            return false;
        parts.authority = base->authority;
        if (parts.path.length == 0) {
            parts.path = base->path;
            parts.query = parts.query.length > 0 ? parts.query : base->query;
        } else if (!slice_starts_with(parts.path, "/")) {
            folder = folder_of(base->path);
        }
    }
    if (!add_scheme_and_host(&parts, out))
        return false;
    add_path(folder, parts.path, spelling, out);
    add_encoded(parts.query, "\"<>'", spelling, out);
    return true;
}

bool url_resolve(struct slice base, struct slice reference, struct text *out)
{
    text_clear(out);
    if (reference.length > MAX_URL_LENGTH)
        return false;
    struct text tidied = {0};
    tidy(reference, &tidied);
    struct reference base_parts = split(base);
    bool ok = !tidied.failed && combine(&base_parts, split(text_slice(&tidied)), AS_A_BROWSER, out);
    text_free(&tidied);
    return ok && !out->failed && out->length <= MAX_URL_LENGTH;
}

bool url_resolve_as_written(struct slice base, struct slice reference, struct text *out)
{
    text_clear(out);
    struct reference base_parts = split(base);
    return combine(&base_parts, split(slice_split(&reference, '#')), AS_WRITTEN, out) &&
           !out->failed;
}

bool url_split(struct slice text, struct url *url)
{
    struct reference parts = split(text);
    *url = (struct url){.is_secure = slice_is_any_case(parts.scheme, "https"),
                        .authority = parts.authority,
                        .target = {parts.path.data, parts.path.length + parts.query.length}};
    return parts.has_authority && (url->is_secure || slice_is_any_case(parts.scheme, "http"));
}

struct url url_parts(struct slice resolved)
{
    struct url url;
    url_split(resolved, &url);
    read_authority(url.authority, &url);
    return url;
}

struct slice http_host_name(struct slice host)
{
    size_t length = host.length;
    while (length > 0 && isdigit((unsigned char)host.data[length - 1]))
        length--;
    return length > 0 && host.data[length - 1] == ':' ? (struct slice){host.data, length - 1}
                                                      : host;
}
