#include "config/yaml/foreign_keys.h"

#include <string.h>

/* clang-format off */
static const struct foreign_key foreign_keys[] = {
    {"listen", "bind", "\":80\""},
    {"server_name", "match", "{host: example.com}"},
    {"location", "match", "{path: /api/**}"},
    {"proxy_pass", "pool", "NAME"},
    {"fastcgi_pass", "pool", "NAME"},
    {"use_backend", "pool", "NAME"},
    {"default_backend", "pool", "NAME"},
    {"root", "files", "/srv/site"},
    {"alias", "files", "{root: /srv/uploads, strip: /media}"},
    {"try_files", "files", "/srv/site, pool: NAME"},
    {"return", "respond", "{status: 404}"},
    {"limit_rate", "bandwidth", "800KiB"},
    {"client_max_body_size", "max_body", "10MiB"},
    {"proxy_set_header", "request_headers", "{set: {NAME: VALUE}}"},
    {"add_header", "response_headers", "{set: {NAME: VALUE}}"},
    {"expires", "response_headers", "{status: [2xx, 3xx], set: {Cache-Control: max-age=3600}}"},
    {"proxy_buffering", "buffer", "{response: all}"},
    {"proxy_request_buffering", "buffer", "{request: all}"},
    {"gzip", "compress", "gzip"},
    {"maxconn", "max_connections", "100"},
    {"max_conns", "max_connections", "100"},
    {0},
};

/* The directives whose keys are at the top of the file. */
#define TEMPLATE_EXAMPLE "{path: access.log, template: \"${client.ip} ${response.status}\"}"
static const struct foreign_key top_level_keys[] = {
    {.directive = "log_format", "access_log", TEMPLATE_EXAMPLE},
    {.directive = "log-format", "access_log", TEMPLATE_EXAMPLE},
    {.directive = "error_log", "log", "{level: warning, syslog: unix:/dev/log}"},
    {.directive = "syslog", "log", "{syslog: unix:/dev/log}"},
    {0},
};
/* clang-format on */

static const struct foreign_key *find_in(const struct foreign_key *row, const char *directive)
{
    while (row->directive && strcmp(row->directive, directive) != 0)
        row++;
    return row->directive ? row : NULL;
}

const struct foreign_key *find_foreign_key(const char *directive)
{
    const struct foreign_key *row = find_in(foreign_keys, directive);
    return row ? row : find_in(top_level_keys, directive);
}
