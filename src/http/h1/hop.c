#include "http/h1/hop.h"

#include <ctype.h>

#define MAX_OPTIONS 32
#define MAX_HOST_LENGTH 300

/* Otherwise a client could have us strip what the backend relies on. */
#define PROTECTED_KINDS \
    (KIND(FIELD_HOST) | KIND(FIELD_CONTENT_LENGTH) | FORWARDING_KINDS | KIND(FIELD_EVENKEEL))

struct options {
    bool close;
    bool keep_alive;
    bool upgrade;
    size_t count;
    struct slice items[MAX_OPTIONS];
};

static bool read_options(struct slice list, struct options *options)
{
    while (list.length > 0) {
        struct slice option = slice_trim(slice_split(&list, ','));
        if (slice_is_any_case(option, "keep-alive"))
            options->keep_alive = true;
        else if (slice_is_any_case(option, "close"))
            options->close = true;
        else if (slice_is_any_case(option, "upgrade"))
            options->upgrade = true;
        else if (options->count == MAX_OPTIONS)
            return false;
        else if (!(KIND(http_field_kind_of(option)) & PROTECTED_KINDS))
            options->items[options->count++] = option;
    }
    return true;
}

static bool list_contains(struct slice list, const char *word)
{
    while (list.length > 0) {
        if (slice_is_any_case(slice_trim(slice_split(&list, ',')), word))
            return true;
    }
    return false;
}

/* HTTP/2 and TLS (RFC 2817) are offered by clients that do as well without. A tunnel for either
 * would carry any number of requests past the routes and limits. */
static bool upgrades_to_http(struct slice protocols)
{
    while (protocols.length > 0) {
        struct slice protocol = slice_split(&protocols, ',');
        struct slice name = slice_trim(slice_split(&protocol, '/'));
        if (slice_is_any_case(name, "h2c") || slice_is_any_case(name, "h2") ||
            slice_is_any_case(name, "HTTP") || slice_is_any_case(name, "TLS"))
            return true;
    }
    return false;
}

static unsigned idle_seconds_in(struct slice list)
{
    while (list.length > 0) {
        struct slice value = slice_trim(slice_split(&list, ','));
        uint64_t seconds;
        if (slice_is_any_case(slice_split(&value, '='), "timeout") &&
            slice_to_number(value, &seconds))
            return MIN(seconds, UINT16_MAX);
    }
    return 0;
}

bool http_strip_hop(struct http_head *head, struct http_hop *hop)
{
    *hop = (struct http_hop){.keeps_alive = head->minor_version > 0 && !head->is_framing_ambiguous};
    if (!(head->kinds & HOP_BY_HOP_KINDS))
        return true;

    struct options options;
    memset(&options, 0, offsetof(struct options, items));
    ARRAY_EACH (field, head->fields) {
        if (field->kind == FIELD_CONNECTION && !read_options(field->value, &options))
            return http_head_reject(head, "it lists more than 32 names", field->name);
        if (field->kind == FIELD_TE)
            head->accepts_trailers |= list_contains(field->value, "trailers");
        if (field->kind == FIELD_KEEP_ALIVE)
            hop->idle_seconds = idle_seconds_in(field->value);
    }
    hop->keeps_alive =
        !options.close && !head->is_framing_ambiguous && (hop->keeps_alive || options.keep_alive);

    const struct http_field *upgrade = http_head_find_kind(head, FIELD_UPGRADE);
    if (upgrade && (options.upgrade || head->status != 0) && head->minor_version > 0 &&
        !upgrades_to_http(upgrade->value))
        head->upgrade = upgrade->value;

    http_head_remove_kinds(head, HOP_BY_HOP_KINDS);
    ARRAY_EACH (name, options)
        http_head_remove(head, *name);
    return true;
}

void http_strip_trailers(struct http_head *trailers)
{
    http_head_remove_kinds(trailers, HOP_BY_HOP_KINDS | PROTECTED_KINDS);
}

struct slice http_host_name(struct slice host)
{
    size_t length = host.length;
    while (length > 0 && isdigit((unsigned char)host.data[length - 1]))
        length--;
    return length > 0 && host.data[length - 1] == ':' ? (struct slice){host.data, length - 1}
                                                      : host;
}

static bool is_valid_host(struct slice host)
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

static bool skip_scheme(struct slice *target)
{
    struct slice scheme = slice_split(target, ':');
    if (!slice_starts_with(*target, "//"))
        return false;
    *target = slice_from(*target, 2);
    return slice_is_any_case(scheme, "http") || slice_is_any_case(scheme, "https");
}

/* The target's own host wins over the field (RFC 9112, 3.2.2). */
static bool split_absolute(struct http_head *request, struct http_field *host, struct text *storage)
{
    struct slice rest = request->target;
    if (!skip_scheme(&rest))
        return false;
    struct slice authority = {rest.data, 0};
    while (authority.length < rest.length && !strchr("/?", rest.data[authority.length]))
        authority.length++;
    if (host)
        host->value = authority;
    else
        http_head_add(request, (struct http_field){SLICE("Host"), authority, .kind = FIELD_HOST});

    rest = slice_from(rest, authority.length);
    bool is_for_server = rest.length == 0 && slice_is(request->method, "OPTIONS");
    text_clear(storage);
    text_add_string(storage, is_for_server ? "*" : slice_starts_with(rest, "/") ? "" : "/");
    text_add(storage, rest);
    request->target = text_slice(storage);
    return !storage->failed && http_host_name(authority).length > 0 && is_valid_host(authority);
}

bool http_normalize_target(struct http_head *request, struct text *storage)
{
    struct http_field *host = NULL;
    ARRAY_EACH (field, request->fields) {
        if (field->kind != FIELD_HOST)
            continue;
        if (host)
            return http_head_reject(request, "it is given twice", field->name);
        if (!is_valid_host(field->value))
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
