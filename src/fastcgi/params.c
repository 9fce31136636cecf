#include "fastcgi/params.h"

#include "http/url.h"

#define HEADER_PREFIX "HTTP_"

struct params {
    struct fastcgi_writer *writer;
    const fastcgi_param_list *configured; /* these replace any others of their names */
};

static bool is_configured(const struct params *params, struct slice name)
{
    ARRAY_EACH (param, *params->configured) {
        if (slice_equal(param->name, name))
            return true;
    }
    return false;
}

static inline void add_joined(const struct params *params, const char *name, struct slice first,
                              struct slice second)
{
    size_t length = strlen(name);
    char *out = is_configured(params, (struct slice){name, length})
                    ? NULL
                    : fastcgi_reserve_param(params->writer, length, first.length + second.length);
    if (!out)
        return;
    out = mempcpy(out, name, length);
    if (first.length > 0)
        out = mempcpy(out, first.data, first.length);
    if (second.length > 0)
        memcpy(out, second.data, second.length);
}

static inline void add(const struct params *params, const char *name, struct slice value)
{
    add_joined(params, name, value, slice_of(""));
}

static void add_port(const struct params *params, const char *name, uint16_t port)
{
    char digits[sizeof "65535"];
    char *start = digits + sizeof digits;
    for (; port > 0; port /= 10)
        *--start = (char)('0' + port % 10);
    if (start < digits + sizeof digits)
        add(params, name, slice_between(start, digits + sizeof digits));
}

/* There is no PATH_TRANSLATED. With cgi.fix_pathinfo=0, PHP would run that file as the script. */
static void add_script(const struct params *params, const struct fastcgi_request *request)
{
    struct slice root = request->config->root;
    const struct fastcgi_script *script = &request->script;
    add(params, "DOCUMENT_ROOT", root.length > 0 ? root : slice_of("/"));
    add_joined(params, "DOCUMENT_URI", request->script_name, script->path_info);
    add_joined(params, "SCRIPT_FILENAME", root, script->name);
    add(params, "SCRIPT_NAME", request->script_name);
    if (script->path_info.length > 0)
        add(params, "PATH_INFO", script->path_info);
}

static void add_request_line(const struct params *params, const struct fastcgi_request *request)
{
    const struct http_head *head = request->head;
    struct slice query = head->target;
    slice_split(&query, '?');
    add(params, "REQUEST_METHOD", head->method);
    add(params, "REQUEST_URI", request_target_for_backend(request->request));
    add(params, "QUERY_STRING", query);
    add(params, "SERVER_PROTOCOL",
        slice_of(head->is_http2            ? "HTTP/2.0"
                 : head->minor_version > 0 ? "HTTP/1.1"
                                           : "HTTP/1.0"));
}

/* A client on a Unix socket has an empty address, and one behind a proxy has no port. */
static void add_client(const struct params *params, const struct fastcgi_request *request)
{
    const struct ip *client = &request->request->client;
    add(params, "REMOTE_ADDR", request_client_text(request->request));
    if (request_user(request->request).length > 0)
        add(params, "REMOTE_USER", request_user(request->request));
    if (memcmp(client, &request->peers->client, sizeof *client) == 0)
        add_port(params, "REMOTE_PORT", request->peers->client_port);
}

/* Applications make their own URLs of these, so the name and the port are those of Host. */
static void add_server(const struct params *params, const struct fastcgi_request *request)
{
    const struct http_field *host = http_head_find_kind(request->head, FIELD_HOST);
    struct slice authority = host ? host->value : slice_of("");
    struct slice name = http_host_name(authority);
    bool is_secure = slice_is(request->request->scheme, "https");
    uint64_t port;
    if (name.length == authority.length ||
        !slice_to_number(slice_from(authority, name.length + 1), &port) || port > UINT16_MAX)
        port = url_default_port(is_secure);

    add(params, "SERVER_NAME", name);
    add_port(params, "SERVER_PORT", port);
    if (ip_is_known(&request->peers->local))
        add(params, "SERVER_ADDR", slice_of(ip_format(&request->peers->local).string));
    add(params, "REQUEST_SCHEME", request->request->scheme);
    if (is_secure)
        add(params, "HTTPS", slice_of("on"));
    add(params, "SERVER_SOFTWARE", slice_of("evenkeel"));
    add(params, "GATEWAY_INTERFACE", slice_of("CGI/1.1"));
    add(params, "REDIRECT_STATUS", slice_of("200")); /* php-cgi runs nothing without it */
}

/* Writes the name of a field's variable, and returns its length. Returns 0 for a name with any
 * character but letters, digits and '-', since X_User would get the same variable as X-User. */
static size_t write_variable_name(struct slice field, char *out)
{
    char *end = out;
    if (!slice_is_any_case(field, "Content-Type"))
        end = mempcpy(end, HEADER_PREFIX, strlen(HEADER_PREFIX));
    for (size_t i = 0; i < field.length; i++) {
        char c = field.data[i];
        if (c >= 'a' && c <= 'z')
            *end++ = (char)(c - 'a' + 'A');
        else if ((c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'))
            *end++ = c;
        else if (c == '-')
            *end++ = '_';
        else
            return 0;
    }
    return end - out;
}

/* Adds one variable for `first` and every later field of its name. */
static void add_field(const struct params *params, const struct http_field *first,
                      const struct http_field *end)
{
    char buffer[256];
    if (first->name.length > sizeof buffer - strlen(HEADER_PREFIX))
        return;
    struct slice name = {buffer, write_variable_name(first->name, buffer)};
    if (name.length == 0 || is_configured(params, name))
        return;

    const char *separator = first->kind == FIELD_COOKIE ? "; " : ", ";
    size_t length = first->value.length;
    for (const struct http_field *field = first + 1; field < end; field++) {
        if (slice_equal_any_case(field->name, first->name))
            length += strlen(separator) + field->value.length;
    }
    char *out = fastcgi_reserve_param(params->writer, name.length, length);
    if (!out)
        return;
    out = mempcpy(out, name.data, name.length);
    for (const struct http_field *field = first; field < end && length > 0; field++) {
        if (field > first && !slice_equal_any_case(field->name, first->name))
            continue;
        char *start = out;
        if (field > first)
            out = mempcpy(out, separator, strlen(separator));
        if (field->value.length > 0)
            out = mempcpy(out, field->value.data, field->value.length);
        length -= out - start;
    }
}

static void add_fields(const struct params *params, const struct http_head *head)
{
    /* FIELD_CGI_VARIABLE includes Proxy, which would become HTTP_PROXY. */
    const unsigned left_out = KIND(FIELD_CONTENT_LENGTH) | KIND(FIELD_EXPECT) |
                              KIND(FIELD_CGI_VARIABLE) | HOP_BY_HOP_KINDS;
    ARRAY_EACH (field, head->fields) {
        if (!(KIND(field->kind) & left_out) && http_head_find(head, field->name) == field)
            add_field(params, field, head->fields.items + head->fields.count);
    }
}

void fastcgi_write_params(struct fastcgi_writer *writer, const struct fastcgi_request *request)
{
    const struct params params = {writer, &request->config->params};
    add_script(&params, request);
    add_request_line(&params, request);
    add_client(&params, request);
    add_server(&params, request);
    add_fields(&params, request->head);
    ARRAY_EACH (param, request->config->params) {
        struct slice value = param->value;
        if (param->template)
            value = template_expand(param->template,
                                    &(struct value_source){.request = request->request})
                        .text;
        if (value.length > 0)
            fastcgi_write_param(writer, param->name, value);
    }
}
