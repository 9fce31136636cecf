/* Reads the URL of an OTLP collector. */
#include "config/values/values.h"
#include "http/url.h"
#include "io/resolve.h"

#define TRACES_PATH "/v1/traces"
#define GRPC_PORT 4317

/* As in OpenTelemetry's own programs, the URL may be a base, to which the path for traces is
 * added. */
static struct slice target_for_traces(struct slice target, struct arena *arena)
{
    struct slice path = {target.data, slice_length_before(target, "?")};
    struct slice query = slice_from(target, path.length);
    while (path.length > 0 && path.data[path.length - 1] == '/')
        path.length--;
    size_t ending = MIN(path.length, strlen(TRACES_PATH));
    bool is_whole = slice_is(slice_from(path, path.length - ending), TRACES_PATH);
    return ARENA_JOIN(arena, path, slice_of(is_whole ? "" : TRACES_PATH), query);
}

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

static void read_otlp_url(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    struct url url;
    if (url_split(slice_of(node->text), &url) &&
        memchr(url.authority.data, '@', url.authority.length)) {
        report_error(reader->problems, node->position,
                     "%s holds a user name; send credentials in headers.Authorization",
                     setting->name);
        return;
    }
    struct text resolved = {0};
    if (url_resolve(slice_of(""), slice_of(node->text), &resolved)) {
        url = url_parts(text_slice(&resolved));
        *(struct otlp_url *)value = (struct otlp_url){
            .text = arena_copy(reader->arena, slice_of(node->text)),
            .is_secure = url.is_secure,
            .authority = ARENA_JOIN(reader->arena, url.authority),
            .target = target_for_traces(url.target, reader->arena),
            .address = address_of_url(&url, reader->arena),
        };
        if (url.port == GRPC_PORT)
            report_warning(reader->problems, node->position,
                           "port 4317 usually takes OTLP over gRPC, and evenkeel sends it over "
                           "HTTP; that is usually on port 4318");
    } else {
        reject_value(reader, setting, node, "is not an http or https URL; write one such as %s",
                     setting->type->example);
    }
    reader->arena->failed |= resolved.failed;
    text_free(&resolved);
}

static void write_otlp_url(const struct setting *setting, const void *value, struct text *out)
{
    write_string(setting, &((const struct otlp_url *)value)->text, out);
}

const struct value_type otlp_url_type = {sizeof(struct otlp_url), "http://127.0.0.1:4318", false,
                                         read_otlp_url, write_otlp_url};
