#include "cli/replay/unknown.h"

#include "observe/entry_queue.h"

static const struct slice known = SLICE("");

static bool holds(struct slice text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part));
}

/* The JSON log has U+FFFD in place of bytes that are not UTF-8. */
static bool is_altered(const struct logged *logged, struct slice text)
{
    return logged->is_own &&
           (holds(text, MASK) || holds(text, "\ufffd") || text.length >= MAX_ENTRY_TEXT_LENGTH);
}

static bool has_header(const struct logged *logged, struct slice name)
{
    if (slice_is_any_case(name, "Host"))
        return logged->has_host;
    return logged->has_agent &&
           (slice_is_any_case(name, "User-Agent") ||
            (slice_is_any_case(name, "Referer") && !is_altered(logged, logged->referer)));
}

static bool has_parameter(struct replayed *replayed, struct slice name)
{
    if (!is_altered(replayed->logged, replayed->logged->target))
        return true;
    const struct parameter *parameter = request_parameter(&replayed->request, name);
    return parameter ? !is_altered(replayed->logged, parameter->value)
                     : replayed->logged->target.length < MAX_ENTRY_TEXT_LENGTH;
}

static struct slice unless(bool is_known, const char *what)
{
    return is_known ? known : slice_of(what);
}

struct slice unknown_in_value(struct replayed *replayed, enum value_kind kind, struct slice name)
{
    const struct logged *logged = replayed->logged;
    const struct listener_config *listener = replayed->listeners->sides[OLD];
    const char *masked = "the masked part of the target";
    switch (kind) {
    case VALUE_CLIENT_IP:
        return unless(logged->has_client, UNKNOWN_CLIENT);
    case VALUE_SCHEME:
        return unless(listener->tls.section.is_present || listener->trusted_proxies.count == 0,
                      "header X-Forwarded-Proto");
    case VALUE_HOST:
        return unless(logged->has_host, UNKNOWN_HOST);
    case VALUE_SNI:
        return unless(logged->has_host, UNKNOWN_SERVER_NAME);
    case VALUE_PATH:
        return unless(!is_altered(logged, replayed->request.path), masked);
    case VALUE_URL:
        return first_unknown(unless(logged->has_host, UNKNOWN_HOST),
                             unless(!is_altered(logged, logged->target), masked));
    case VALUE_QUERY:
    case VALUE_URI:
        return unless(!is_altered(logged, logged->target), masked);
    case VALUE_HEADER:
        return has_header(logged, name) ? known
                                        : ARENA_JOIN(replayed->arena, SLICE("header "), name);
    case VALUE_COOKIE:
        return ARENA_JOIN(replayed->arena, SLICE("cookie "), name);
    case VALUE_PARAMETER:
        return has_parameter(replayed, name)
                   ? known
                   : ARENA_JOIN(replayed->arena, SLICE("the masked parameter "), name);
    case VALUE_CLIENT_PORT:
        return slice_of("the client's port");
    case VALUE_USER:
        return unless(logged->user.length > 0, "the user");
    case VALUE_CLAIM:
        return ARENA_JOIN(replayed->arena, SLICE("claim "), name);
    case VALUE_TLS_VERSION:
        return slice_of("the version of TLS");
    case VALUE_CLIENT_SUBJECT:
    case VALUE_CLIENT_CERTIFICATE:
        return slice_of("the client's certificate");
    default:
        return known;
    }
}

struct slice unknown_in_template(struct replayed *replayed, const struct template *template,
                                 unsigned kinds)
{
    struct slice unknown = known;
    for (size_t i = 0; template && i < template->parts.count && unknown.length == 0; i++) {
        const struct value *value = &template->parts.items[i].value;
        if (kinds & VALUE_SET(value->kind))
            unknown = unknown_in_value(replayed, value->kind, value->name);
    }
    return unknown;
}

struct slice unknown_in_key(struct replayed *replayed, const struct key_source *key)
{
    static const enum value_kind values[] = {
        [KEY_CLIENT_IP] = VALUE_CLIENT_IP,
        [KEY_SNI] = VALUE_SNI,
        [KEY_HOST] = VALUE_HOST,
        [KEY_PATH] = VALUE_PATH,
        [KEY_URI] = VALUE_URI,
        [KEY_HEADER] = VALUE_HEADER,
        [KEY_COOKIE] = VALUE_COOKIE,
        [KEY_QUERY] = VALUE_PARAMETER,
    };
    if (!replayed->request.head && key_needs_http(key))
        return known;
    if (key->kind == KEY_TEMPLATE)
        return unknown_in_template(replayed, key->template, ~0U);
    if (key->kind == KEY_APPLICATION)
        return unless(replayed->logged->application.length > 0, UNKNOWN_API_KEY);
    return unknown_in_value(replayed, values[key->kind], slice_of(key->name ? key->name : ""));
}
