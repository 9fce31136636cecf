#include "config/yaml/foreign_syntax.h"

#include <ctype.h>

#include "base/scan.h"

#define MAX_WARNINGS_PER_VALUE 4

/* A row whose spelling ends with a dot takes the name of a header, a cookie or a parameter. */
struct translation {
    const char *foreign;
    const char *spelling;
};

/* clang-format off */
static const struct translation nginx_variables[] = {
    {"remote_addr", "${client.ip}"},
    {"binary_remote_addr", "${client.ip}"},
    {"realip_remote_addr", "${client.ip}"},
    {"proxy_protocol_addr", "${client.ip}"},
    {"remote_port", "${client.port}"},
    {"proxy_add_x_forwarded_for", "${request.header.X-Forwarded-For}"},
    {"scheme", "${request.scheme}"},
    {"host", "${request.host}"},
    {"server_name", "${request.host}"},
    {"server_port", "${request.port}"},
    {"request_method", "${request.method}"},
    {"uri", "${request.path}"},
    {"document_uri", "${request.path}"},
    {"args", "${request.query}"},
    {"query_string", "${request.query}"},
    {"is_args", "?"},
    {"request_uri", "${request.uri}"},
    {"request_id", "${request.id}"},
    {"content_type", "${request.header.Content-Type}"},
    {"content_length", "${request.header.Content-Length}"},
    {"ssl_server_name", "${tls.sni}"},
    {"ssl_preread_server_name", "${tls.sni}"},
    {"ssl_protocol", "${tls.version}"},
    {"ssl_client_s_dn", "${tls.client_subject}"},
    {"ssl_client_cert", "${tls.client_certificate}"},
    {"ssl_client_raw_cert", "${tls.client_certificate}"},
    {"ssl_client_escaped_cert", "${tls.client_certificate}"},
    {"upstream_addr", "${backend.name}"},
    {"status", "${response.status}"},
    {"upstream_status", "${response.status}"},
    {"upstream_cache_status", "${response.header.Cache-Status}"},
    {"http_", "${request.header."},
    {"cookie_", "${request.cookie."},
    {"arg_", "${request.param."},
    {"upstream_http_", "${response.header."},
    {"sent_http_", "${response.header."},
    {0},
};

/* Variables that are common in a proxy's configuration, and that no value stands for. */
static const char *const other_nginx_variables[] = {
    "connection_upgrade", "document_root", "fastcgi_path_info", "fastcgi_script_name",
    "proxy_host", "proxy_port", "realpath_root", "remote_user", "request_filename", "server_addr",
    "server_protocol", "ssl_cipher", "ssl_client_fingerprint", "ssl_client_i_dn",
    "ssl_client_serial", "ssl_client_verify",
};

/* What stands in %[...], before any argument or converter. */
static const struct translation haproxy_fetches[] = {
    {"src", "${client.ip}"},
    {"src_port", "${client.port}"},
    {"dst_port", "${request.port}"},
    {"method", "${request.method}"},
    {"capture.req.method", "${request.method}"},
    {"path", "${request.path}"},
    {"query", "${request.query}"},
    {"pathq", "${request.uri}"},
    {"url", "${request.uri}"},
    {"capture.req.uri", "${request.uri}"},
    {"base", "${request.host}${request.path}"},
    {"unique-id", "${request.id}"},
    {"uuid", "${request.id}"},
    {"ssl_fc", "${request.scheme}"},
    {"ssl_fc_sni", "${tls.sni}"},
    {"req.ssl_sni", "${tls.sni}"},
    {"ssl_fc_protocol", "${tls.version}"},
    {"ssl_c_s_dn", "${tls.client_subject}"},
    {"ssl_c_der", "${tls.client_certificate}"},
    {"srv_name", "${backend.name}"},
    {"status", "${response.status}"},
    {"hdr", "${request.header."},
    {"req.hdr", "${request.header."},
    {"req.fhdr", "${request.header."},
    {"cook", "${request.cookie."},
    {"req.cook", "${request.cookie."},
    {"urlp", "${request.param."},
    {"url_param", "${request.param."},
    {"res.hdr", "${response.header."},
    {"res.fhdr", "${response.header."},
    {0},
};

/* The aliases of its log format. None of these is also an escape of a URL. */
static const struct translation haproxy_aliases[] = {
    {"ci", "${client.ip}"},
    {"cp", "${client.port}"},
    {"fp", "${request.port}"},
    {"HM", "${request.method}"},
    {"HP", "${request.path}"},
    {"HPO", "${request.path}"},
    {"HQ", "?${request.query}"},
    {"HU", "${request.uri}"},
    {"ID", "${request.id}"},
    {"ST", "${response.status}"},
    {"sslv", "${tls.version}"},
    {0},
};
/* clang-format on */

static bool takes_name(const struct translation *row)
{
    return row->spelling[strlen(row->spelling) - 1] == '.';
}

static const struct translation *find(const struct translation *row, struct slice foreign)
{
    while (row->foreign && !slice_is(foreign, row->foreign))
        row++;
    return row->foreign ? row : NULL;
}

/* nginx writes the header X-Api-Key as x_api_key. */
static void add_header_name(struct slice name, struct text *out)
{
    for (size_t i = 0; i < name.length; i++) {
        int c = (unsigned char)name.data[i];
        bool starts_word = i == 0 || name.data[i - 1] == '_';
        text_add_repeated(out, (char)(c == '_' ? '-' : starts_word ? toupper(c) : c), 1);
    }
}

bool spell_nginx_variable(struct slice name, struct text *out)
{
    if (name.length == 1 && name.data[0] >= '1' && name.data[0] <= '9') {
        text_printf(out, "${match.%c}", name.data[0]);
        return true;
    }
    for (const struct translation *row = nginx_variables; row->foreign; row++) {
        size_t length = strlen(row->foreign);
        if (!slice_starts_with(name, row->foreign) || (name.length > length) != takes_name(row))
            continue;
        text_add_string(out, row->spelling);
        if (strstr(row->foreign, "http_"))
            add_header_name(slice_from(name, length), out);
        else
            text_add(out, slice_from(name, length));
        text_add_string(out, takes_name(row) ? "}" : "");
        return true;
    }
    return false;
}

/* Each of these three reads what follows the sign, and returns whether it is such a variable. */

/* A $1 in a sentence, in a shell script or at the start of a password's hash is not a group. */
static bool read_nginx_variable(struct slice *rest, struct slice whole, struct text *spelling)
{
    struct slice name = scan_while(rest, NGINX_NAME_CHARACTERS);
    bool is_number = name.length > 0 && isdigit((unsigned char)name.data[0]);
    bool is_hash =
        name.data == whole.data + 1 && slice_starts_with(*rest, "$") && rest->length > 24;
    if (is_number && (is_hash || memchr(whole.data, ' ', whole.length)))
        return false;
    for (size_t i = 0; i < LENGTH_OF(other_nginx_variables); i++) {
        if (slice_is(name, other_nginx_variables[i]))
            return true;
    }
    return spell_nginx_variable(name, spelling);
}

bool read_haproxy_fetch(struct slice *rest, struct text *spelling)
{
    struct slice inside = scan_until(rest, "]");
    if (!scan_skip(rest, "]"))
        return false;
    struct slice fetch = scan_while(&inside, ASCII_LETTERS "0123456789_.-");
    const struct translation *row = find(haproxy_fetches, fetch);
    if (row)
        text_add_string(spelling, row->spelling);
    if (row && takes_name(row)) {
        struct slice name = scan_skip(&inside, "(") ? scan_until(&inside, ",)") : slice_of("NAME");
        text_printf(spelling, "%.*s}", SLICE_ARGS(name));
    }
    return fetch.length > 1 && (inside.length == 0 || is_one_of(inside.data[0], "(),"));
}

bool read_haproxy_alias(struct slice *rest, struct text *spelling)
{
    const struct translation *row = find(haproxy_aliases, scan_while(rest, ASCII_LETTERS));
    if (row)
        text_add_string(spelling, row->spelling);
    return row != NULL;
}

static bool read_variable(struct slice *rest, struct slice whole, struct text *spelling)
{
    if (scan_skip(rest, "$"))
        return read_nginx_variable(rest, whole, spelling);
    scan_skip(rest, "%");
    if (scan_skip(rest, "{+")) /* flags, as in %{+Q}[src] */
        scan_past(rest, "}");
    return scan_skip(rest, "[") ? read_haproxy_fetch(rest, spelling)
                                : read_haproxy_alias(rest, spelling);
}

void report_foreign_variable(struct problems *problems, struct position position,
                             struct slice written, const struct text *spelling)
{
    bool has_spelling = spelling->length > 0 && !problems->is_redacted;
    report_warning(
        problems, position, "%.*s is %s's syntax, and is plain text here; write %s",
        SLICE_ARGS(shown_text(problems, written)), written.data[0] == '$' ? "nginx" : "HAProxy",
        has_spelling ? spelling->data : "the text itself, or a value such as ${client.ip}");
}

void warn_of_foreign_syntax(struct problems *problems, struct position position, struct slice text)
{
    struct text spelling = {0};
    struct slice rest = text;
    scan_until(&rest, "$%");
    for (int count = 0; rest.length > 0 && count < MAX_WARNINGS_PER_VALUE;
         scan_until(&rest, "$%")) {
        const char *start = rest.data;
        text_clear(&spelling);
        if (!read_variable(&rest, text, &spelling))
            continue;
        count++;
        report_foreign_variable(problems, position, slice_between(start, rest.data), &spelling);
    }
    text_free(&spelling);
}
