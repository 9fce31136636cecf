#include "config/yaml/foreign_keys.h"

#include <string.h>

/* clang-format off */
#define TOP_LEVEL(directive, key, example) {directive, key, example, true}
#define TEMPLATE_EXAMPLE "{path: access.log, template: \"${client.ip} ${response.status}\"}"

static const struct foreign_key foreign_keys[] = {
    {"listen", "bind", "\":80\"", false},
    {"server_name", "match", "{host: example.com}", false},
    {"location", "match", "{path: /api/**}", false},
    {"proxy_pass", "pool", "NAME", false},
    {"fastcgi_pass", "pool", "NAME", false},
    {"use_backend", "pool", "NAME", false},
    {"default_backend", "pool", "NAME", false},
    {"root", "files", "/srv/site", false},
    {"alias", "files", "{root: /srv/uploads, strip: /media}", false},
    {"try_files", "files", "/srv/site, pool: NAME", false},
    {"return", "respond", "{status: 404}", false},
    {"limit_rate", "bandwidth", "800KiB", false},
    {"client_max_body_size", "max_body", "10MiB", false},
    {"proxy_set_header", "request_headers", "{set: {NAME: VALUE}}", false},
    {"add_header", "response_headers", "{set: {NAME: VALUE}}", false},
    {"expires", "response_headers", "{status: [2xx, 3xx], set: {Cache-Control: max-age=3600}}", false},
    {"proxy_buffering", "buffer", "{response: all}", false},
    {"proxy_request_buffering", "buffer", "{request: all}", false},
    {"gzip", "compress", "gzip", false},
    {"maxconn", "max_connections", "100", false},
    {"max_conns", "max_connections", "100", false},
    TOP_LEVEL("auth_basic", "auth", "{NAME: {type: basic, file: users.htpasswd}}"),
    TOP_LEVEL("auth_basic_user_file", "auth", "{NAME: {type: basic, file: users.htpasswd}}"),
    TOP_LEVEL("auth_request", "auth", "{NAME: {type: forward, pool: POOL, path: /auth}}"),
    TOP_LEVEL("log_format", "access_log", TEMPLATE_EXAMPLE),
    TOP_LEVEL("log-format", "access_log", TEMPLATE_EXAMPLE),
    TOP_LEVEL("log", "access_log", "{syslog: unix:/dev/log}"),
    TOP_LEVEL("error_log", "log", "{level: warning, syslog: unix:/dev/log}"),
    TOP_LEVEL("syslog", "log", "{syslog: unix:/dev/log}"),
    {0},
};
/* clang-format on */

const struct foreign_key *find_foreign_key(const char *directive)
{
    const struct foreign_key *row = foreign_keys;
    while (row->directive && strcmp(row->directive, directive) != 0)
        row++;
    return row->directive ? row : NULL;
}
