#include "http/target.h"

#include <ctype.h>

#include "http/url.h"

#define MAX_HOST_LENGTH 300

bool http_is_valid_host(struct slice host)
{
    struct slice name = http_host_name(host);
    bool is_v6 = name.length > 2 && name.data[0] == '[' && name.data[name.length - 1] == ']';
    for (size_t i = is_v6; i < name.length - is_v6; i++) {
        char c = name.data[i];
        if (!isalnum((unsigned char)c) && c != '.' && c != '-' && c != '_' && c != '~' &&
            !(is_v6 && (c == ':' || c == '%')))
            return false;
    }
    return host.length <= MAX_HOST_LENGTH;
}

/* The target's own host wins over the field (RFC 9112, 3.2.2). */
static bool split_absolute(struct http_head *request, struct http_field *host, struct text *storage)
{
    struct url url;
    if (!url_split(request->target, &url))
        return false;
    struct slice authority = url.authority;
    if (host)
        host->value = authority;
    else
        http_head_add(request, (struct http_field){SLICE("Host"), authority, .kind = FIELD_HOST});

    struct slice rest = url.target;
    bool is_for_server = rest.length == 0 && slice_is(request->method, "OPTIONS");
    text_clear(storage);
    text_add_string(storage, is_for_server ? "*" : slice_starts_with(rest, "/") ? "" : "/");
    text_add(storage, rest);
    request->target = text_slice(storage);
    return !storage->failed && http_host_name(authority).length > 0 &&
           http_is_valid_host(authority);
}

bool http_normalize_target(struct http_head *request, struct text *storage)
{
    struct http_field *host = NULL;
    ARRAY_EACH (field, request->fields) {
        if (field->kind != FIELD_HOST)
            continue;
        if (host)
            return http_head_reject(request, "it is given twice", field->name);
        if (!http_is_valid_host(field->value))
            return http_head_reject(request, "the value is not a host and a port", field->name);
        host = field;
    }
    struct slice target = request->target;
    if (!host && request->minor_version > 0)
        return http_head_reject(request, "it is missing", slice_of("Host"));
    if (memchr(target.data, '#', target.length))
        return http_head_reject(request, "the target holds a fragment", slice_of(""));
    if (slice_is(target, "*"))
        return slice_is(request->method, "OPTIONS") ||
               http_head_reject(request, "the target * is only for OPTIONS", slice_of(""));
    return target.data[0] == '/' || slice_is(request->method, "CONNECT") ||
           split_absolute(request, host, storage) ||
           http_head_reject(request, "the target is neither a path nor an HTTP URL", slice_of(""));
}
