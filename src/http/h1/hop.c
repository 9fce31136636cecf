#include "http/h1/hop.h"

#define MAX_OPTIONS 32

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

/* An upgrade to HTTP/2 or TLS (RFC 2817) is ignored, since clients that offer one also work without
 * it. A tunnel for either would let any number of requests bypass the routes and limits. */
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
