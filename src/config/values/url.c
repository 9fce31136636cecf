#include "config/values/url.h"

#include "config/values/values.h"
#include "http/url.h"
#include "io/resolve.h"

static struct address_config address_of_url(const struct url *url, struct arena *arena)
{
    struct slice host = url->host;
    if (slice_starts_with(host, "["))
        host = (struct slice){host.data + 1, host.length - 2};
    struct address_config address = {.text = arena_copy(arena, host)};
    if (address.text && !resolve_literal(address.text, url->port, &address.address)) {
        address.host = address.text;
        address.port = url->port;
    }
    return address;
}

bool read_url(struct reader *reader, const struct setting *setting, const struct node *node,
              struct url_config *url)
{
    if (url_has_user(slice_of(node->text))) {
        report_error(reader->problems, node->position, "%s holds a user name; remove it",
                     setting->name);
        return false;
    }
    struct text resolved = {0};
    bool is_url = url_resolve(slice_of(""), slice_of(node->text), &resolved);
    if (is_url) {
        struct url parts = url_parts(text_slice(&resolved));
        *url = (struct url_config){
            .text = arena_copy(reader->arena, slice_of(node->text)),
            .is_secure = parts.is_secure,
            .authority = ARENA_JOIN(reader->arena, parts.authority),
            .target = ARENA_JOIN(reader->arena, parts.target),
            .address = address_of_url(&parts, reader->arena),
            .node = node->text == setting->default_text ? NULL : node,
        };
    } else {
        reject_value(reader, setting, node, "is not an http or https URL; write one such as %s",
                     setting->type->example);
    }
    reader->arena->failed |= resolved.failed;
    text_free(&resolved);
    return is_url && !reader->arena->failed;
}

bool url_has_user(struct slice text)
{
    struct url url;
    return url_split(text, &url) && memchr(url.authority.data, '@', url.authority.length);
}

void write_url(const struct setting *setting, const void *value, struct text *out)
{
    write_string(setting, &((const struct url_config *)value)->text, out);
}

static bool is_loopback(const struct address_config *address)
{
    return address->host ? strcmp(address->host, "localhost") == 0
                         : address_is_loopback(&address->address);
}

static void read_secure_url(struct reader *reader, const struct setting *setting,
                            const struct node *node, void *value)
{
    struct url_config url;
    if (!read_url(reader, setting, node, &url))
        return;
    if (url.is_secure || is_loopback(&url.address))
        *(struct url_config *)value = url;
    else
        reject_value(reader, setting, node,
                     "could be forged on its way; use https, since http is only for loopback");
}

const struct value_type secure_url_type = {sizeof(struct url_config), "https://example.com/path",
                                           false, read_secure_url, write_url};
