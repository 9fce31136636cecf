/* Reads the URL of an OTLP collector. */
#include "config/values/url.h"
#include "config/values/values.h"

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

static void read_otlp_url(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    struct url_config *url = value;
    if (url_has_user(slice_of(node->text))) {
        report_error(reader->problems, node->position,
                     "%s holds a user name; send credentials in headers.Authorization",
                     setting->name);
        return;
    }
    if (!read_url(reader, setting, node, url))
        return;
    url->target = target_for_traces(url->target, reader->arena);
    if (address_config_port(&url->address) == GRPC_PORT)
        report_warning(reader->problems, node->position,
                       "port 4317 usually takes OTLP over gRPC, and evenkeel sends it over "
                       "HTTP; that is usually on port 4318");
}

const struct value_type otlp_url_type = {sizeof(struct url_config), "http://127.0.0.1:4318", false,
                                         read_otlp_url, write_url};
