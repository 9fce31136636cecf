/* The settings of listeners and their routes. */
#include "config/schema/files.h"
#include "config/schema/schema.h"
#include "config/values/compress.h"

/* clang-format off */

#define NOT_EMPTY .if_empty = "give it a value, or remove the key to match every request"

#define OWNER struct match_config
static const struct setting match_settings[] = {
    SETTING_AT(host, rule.hosts, LIST_OF(host_pattern_type), .needs_http = true,
            NOT_EMPTY, .help = "Host names, where *.example.com is any name below example.com"),
    SETTING_AT(path, rule.paths, LIST_OF(path_pattern_type), .needs_http = true,
            NOT_EMPTY, .help = "Paths, where * is any one segment and ** any number"),
    SETTING_AT(path_regex, rule.path_regex, .type = &regex_type, .needs_http = true,
            NOT_EMPTY, .help = "A regular expression to find in the path"),
    SETTING_AT(method, rule.methods, LIST_OF(method_type), .needs_http = true,
            NOT_EMPTY, .help = "Methods"),
    SETTING_AT(header, rule.headers, .type = &match_headers_type, .secret = true,
            .needs_http = true,
            NOT_EMPTY, .help = "Headers that must be there, with these values"),
    SETTING_AT(header_regex, rule.header_regexes, .type = &header_regexes_type, .secret = true,
            .needs_http = true,
            NOT_EMPTY, .help = "Headers that must be there, each with a regular expression"),
    SETTING_AT(cookie, rule.cookies, .type = &match_cookies_type, .secret = true,
            .needs_http = true,
            NOT_EMPTY, .help = "Cookies that must be there, with these values"),
    SETTING_AT(cookie_regex, rule.cookie_regexes, .type = &cookie_regexes_type, .secret = true,
            .needs_http = true,
            NOT_EMPTY, .help = "Cookies that must be there, each with a regular expression"),
    SETTING_AT(query, rule.query, .type = &match_query_type, .secret = true, .needs_http = true,
            NOT_EMPTY, .help = "Query parameters that must be there, with these values"),
    SETTING_AT(sni, rule.server_names, LIST_OF(host_pattern_type),
            NOT_EMPTY, .help = "Server names of TLS, written like hosts"),
    SETTING_AT(client, rule.clients, LIST_OF(network_type),
            NOT_EMPTY, .help = "Networks that the client is in"),
};
SECTION(match, .noun = "match");
#undef OWNER

#define OWNER struct redirect_config
static const struct setting redirect_settings[] = {
    SETTING(url, .type = &redirect_url_type, .is_template = true,
            .help = "The whole URL to redirect to"),
    SETTING(scheme, .type = &scheme_type,
            .help = "The scheme to go to"),
    SETTING(host, .type = &redirect_host_type, .is_template = true,
            .help = "The host to go to, with its port if it needs one"),
    SETTING(pool, .type = &reference_type,
            .help = "A pool to pick from; the name of the backend picked is the host to go to"),
    SETTING(status, COUNT(301, 308), .default_text = "302",
            .help = "The kind of redirect"),
};
static SECTION(redirect, .noun = "redirect", .shorthand = "url", .is_switch = true);
#undef OWNER

#define OWNER struct respond_config
static const struct setting respond_settings[] = {
    SETTING(status, COUNT(200, 599), .default_text = "200",
            .help = "The status of the answer"),
    SETTING(body, .type = &body_type, .is_template = true,
            .help = "The body of the response"),
    SETTING(content_type, .type = &content_type_type,
            .help = "The type of the body, by which its values are escaped; by default plain text"),
};
static SECTION(respond, .noun = "answer", .is_switch = true);
#undef OWNER

#define OWNER struct prefix_config
static const struct setting prefix_settings[] = {
    SETTING(from, .type = &prefix_type, .required = true,
            .help = "The leading segments to take off the path, such as /v1"),
    SETTING(to, .type = &prefix_type, .required = true,
            .help = "What to put in their place, such as /"),
    SETTING(responses, .type = &flag_type, .default_text = "false",
            .help = "Whether the prefix is put back in redirects and cookies, and sent in "
                    "X-Forwarded-Prefix"),
};
static SECTION(prefix, .noun = "replace_prefix", .is_switch = true);
#undef OWNER

#define OWNER struct mirror_config
static const struct setting mirror_settings[] = {
    SETTING(pool, .type = &reference_type, .required = true,
            .help = "The pool that gets the copies"),
    SETTING(sample, .type = &fraction_type, .default_text = "1/1",
            .help = "How many of the requests are copied, such as 1/10"),
};
static SECTION(mirror, .noun = "mirror", .shorthand = "pool", .is_switch = true);
#undef OWNER

#define OWNER struct bandwidth_config
static const struct setting bandwidth_settings[] = {
    SETTING(per_second, .type = &size_type, .min = 1024, .max = 1LL << 40, .required = true,
            .help = "The most of one response that is sent each second, such as 1MiB"),
    SETTING(after, .type = &size_type, .min = 0, .max = 1LL << 50, .default_text = "0",
            .help = "How much of a response is sent at full speed first"),
};
static SECTION(bandwidth, .noun = "bandwidth limit", .shorthand = "per_second", .is_switch = true,
               .how_to_disable = "remove it");
#undef OWNER

#define EDITS_SETTINGS(edits_type) \
    SETTING(set, .type = &(edits_type), .secret = true, .is_template = true, \
            .help = "Headers that replace any of the same name"), \
    SETTING(add, .type = &(edits_type), .secret = true, .is_template = true, \
            .help = "Headers that go beside any of the same name"), \
    SETTING(remove, LIST_OF(header_name_type), \
            .help = "Names of headers to drop, where * is any text")

#define OWNER struct header_edits
static const struct setting request_edits_settings[] = {EDITS_SETTINGS(request_edits_type)};
static const struct setting response_edits_settings[] = {
    EDITS_SETTINGS(response_edits_type),
    SETTING(status, LIST_OF(status_type),
            .if_empty = "list some, or remove the key to edit every response",
            .help = "The statuses of the responses to edit, such as [2xx, 3xx]; by default, all"),
};
static SECTION(request_edits, .noun = "header edit");
static SECTION(response_edits, .noun = "header edit");
#undef OWNER

#define OWNER struct replacement
static const struct setting cookie_domain_settings[] = {
    SETTING(from, .type = &cookie_domain_type,
            .help = "The only domain to replace; by default, any"),
    SETTING(to, .type = &cookie_domain_type, OR_OFF, .required = true,
            .help = "The domain to put in its place, or off for none"),
};
static SECTION(cookie_domain, .noun = "cookie domain", .shorthand = "to", .is_switch = true);

static const struct setting cookie_path_settings[] = {
    SETTING(from, .type = &cookie_path_type,
            .help = "The leading segments to replace; by default, the whole path"),
    SETTING(to, .type = &cookie_path_type, .required = true,
            .help = "What to put in their place"),
};
static SECTION(cookie_path, .noun = "cookie path", .shorthand = "to", .is_switch = true);
#undef OWNER

#define OWNER struct cookie_edits
static const struct setting cookies_settings[] = {
    SETTING(secure, .type = &cookie_flag_type,
            .help = "Adds or removes Secure"),
    SETTING(http_only, .type = &cookie_flag_type,
            .help = "Adds or removes HttpOnly"),
    SETTING(same_site, CHOICE("keep", "lax", "strict", "none", "off"), .default_text = "keep",
            .help = "Sets SameSite, or with off removes it"),
    SETTING(domain, .section = &cookie_domain_section,
            .help = "Replaces the domain of a cookie that has one"),
    SETTING(path, .section = &cookie_path_section,
            .help = "Sets the path, or replaces its start"),
    SETTING(names, LIST_OF(name_pattern_type), .if_empty = "remove the key to edit every cookie",
            .help = "The only cookies to edit, where * is any text"),
};
static SECTION(cookies, .noun = "cookie edit", .is_switch = true);
#undef OWNER

#define LISTENER_AND_ROUTE_SETTINGS \
    SETTING_AT(allow, access.allow.listed, LIST_OF(network_type), \
            .help = "The only networks whose clients are let in"), \
    SETTING_AT(allow_file, access.allow.files, LIST_OF(network_file_type), \
            .help = "Files that list more networks, one on each line"), \
    SETTING_AT(deny, access.deny.listed, LIST_OF(network_type), \
            .help = "Networks whose clients are refused, even if they are allowed"), \
    SETTING_AT(deny_file, access.deny.files, LIST_OF(network_file_type), \
            .help = "Files that list more networks, one on each line"), \
    SETTING_AT(max_body, http.max_body, .type = &size_type, .min = 1, .max = 1LL << 50, \
            OR_OFF, .needs_http = true, \
            .help = "The largest body that a request may have"), \
    SETTING_AT(error_pages, http.error_pages, .type = &error_pages_type, .needs_http = true, \
            .help = "Files to show for the errors that evenkeel answers itself"), \
    SETTING_AT(request_headers, http.request_headers, .section = &request_edits_section, \
            .needs_http = true, \
            .help = "Changes to the headers of requests"), \
    SETTING_AT(cookies, http.cookies, .section = &cookies_section, .needs_http = true, \
            .help = "Changes to each Set-Cookie of a response"), \
    SETTING_AT(response_headers, http.response_headers, .section = &response_edits_section, \
            .needs_http = true, \
            .help = "Changes to the headers of responses")

#define OWNER struct route_timeouts
static const struct setting route_timeouts_settings[] = {
    SETTING(response, TIMEOUT, .help = "Overrides the pool's timeout"),
    SETTING(stream, TIMEOUT, .help = "Overrides the pool's timeout"),
    SETTING(body, TIMEOUT, .help = "Overrides the listener's timeout"),
    SETTING(tunnel, TIMEOUT, .help = "Overrides the listener's timeout"),
};
static SECTION(route_timeouts, .noun = "route timeout");
#undef OWNER

#define OWNER struct route_config
static const struct section_schema inner_route_section;

static const struct setting route_settings[] = {
    SETTING(match, .section = &match_section, NOT_EMPTY,
            .help = "The requests that the route takes; without it, all"),
    SETTING_AT(name, section.name, .type = &name_type,
            .help = "What the access log and reloads call the route; by default, its number"),
    SETTING(pool, .type = &reference_type,
            .help = "The pool that serves the route"),
    SETTING(split, .type = &split_type, .needs_http = true,
            .help = "Pools that share the route's requests, by weight"),
    SETTING(split_key, KEY("client_ip"), .needs_http = true,
            .help = "What keeps a user on one side of the split"),
    SETTING(redirect, .section = &redirect_section, .needs_http = true,
            .help = "Answers with a redirect"),
    SETTING(respond, .section = &respond_section, .needs_http = true,
            .help = "Answers with text of its own"),
    SETTING(replace_prefix, .section = &prefix_section, .needs_http = true,
            .help = "Changes the start of the path"),
    SETTING(rewrite, .type = &rewrite_type, .is_template = true, .needs_http = true,
            .help = "The path and query that the backend gets, such as /users?id=${match.1}"),
    SETTING(mirror, .section = &mirror_section, .needs_http = true,
            .help = "Copies requests to another pool, and discards its answers"),
    SETTING(links, .type = &reference_type, .needs_http = true,
            .help = "Redirects the codes of this table; the rest go to the route's pool, or get 404"),
    SETTING(files, .section = &files_section, .needs_http = true,
            .help = "Serves the files of a folder; the rest go to the route's pool, or get 404"),
    SETTING(accel_redirect, .type = &accel_locations_type, .needs_http = true,
            .help = "The folders from which a backend's X-Accel-Redirect may send files, by prefix"),
    SETTING(cache, .section = &route_cache_section, .needs_http = true,
            .help = "Answers from a cache where it can"),
    SETTING_AT(compress, http.compress, .type = &compress_type,
            WORDS("off", "zstd", "br", "gzip", "inherit"),
            .default_text = "inherit", .needs_http = true,
            .help = "The codings that text is compressed with; by default, as on the listener"),
    SETTING_AT(buffer, http.buffer, .section = &route_buffer_section, .needs_http = true,
            .help = "Which bodies are buffered; by default, as on the listener"),
    SETTING(limits, LIST_OF(reference_type),
            .help = "Limits that apply beside the listener's"),
    SETTING(bandwidth, .section = &bandwidth_section, .needs_http = true,
            .help = "Limits how fast each response is sent"),
    SETTING(timeouts, .section = &route_timeouts_section, .needs_http = true,
            .help = "The route's own time limits"),
    SETTING(priority, CHOICE("low", "normal", "high", "inherit"), .default_text = "inherit",
            .help = "Who is served first when a pool is full; by default, as on the listener"),
    SETTING_AT(access_log, logging, CHOICE("on", "off", "inherit"), .default_text = "inherit",
            .help = "Whether the access log has its requests; by default, as on the listener"),
    SETTING_AT(auth, http.auth, .type = &auth_choice_type, WORDS("none", "api_key", "inherit"),
            .default_text = "inherit", .needs_http = true,
            .help = "none, api_key, or a name under 'auth'; by default, as on the listener"),
    LISTENER_AND_ROUTE_SETTINGS,
    /* This row is last, since an inner route has all the others. */
    SETTING_AT(routes, inner_routes, .shape = SHAPE_LIST, .section = &inner_route_section,
            .help = "Routes within this one, which take its settings as it takes the listener's"),
};
SECTION(route, .noun = "route");

static const struct section_schema inner_route_section = {
    .noun = "route", .size = sizeof(OWNER),
    .items = route_settings, .count = LENGTH_OF(route_settings) - 1, .nested_under = "routes",
};
#undef OWNER

#define OWNER struct listener_timeouts
static const struct setting listener_timeouts_settings[] = {
    SETTING(idle, TIMEOUT,
            .help = "Time between requests, by default 60s; for TCP, silence, by default off"),
    SETTING(handshake, TIMEOUT, .default_text = "10s",
            .help = "Time for the TLS handshake, or for the hello of one that is passed through"),
    SETTING(request_head, TIMEOUT, .default_text = "10s",
            .help = "Time for the whole head of a request, or for a PROXY header"),
    SETTING(body, TIMEOUT, .default_text = "60s", .needs_http = true,
            .help = "Time that a client may stall while it sends or reads a body"),
    SETTING(tunnel, TIMEOUT, .default_text = "1h", .needs_http = true,
            .help = "Silence after which a WebSocket is closed"),
};
static SECTION(listener_timeouts, .noun = "listener timeout");
#undef OWNER

#define OWNER struct listener_config
static const struct setting listener_settings[] = {
    SETTING(bind, LIST_OF(bind_type), .required = true,
            .help = "The address to listen on, such as 127.0.0.1:8080"),
    SETTING(socket_mode, .type = &file_mode_type, .default_text = "0600",
            .help = "The file mode of its Unix sockets"),
    SETTING(mode, CHOICE("tcp", "http"), .default_text = "tcp",
            .help = "Whether connections or requests are balanced"),
    SETTING(pool, .type = &reference_type,
            .help = "The pool that serves whatever no route takes"),
    SETTING_AT(routes, written_routes, .shape = SHAPE_LIST, .section = &route_section,
            .help = "What to do with which requests or connections; the first match wins"),
    SETTING(limits, LIST_OF(reference_type),
            .help = "The names of the limits that clients must pass"),
    SETTING(max_connections, COUNT(1, MAX_CONNECTIONS), OR_OFF, .default_text = "off",
            .help = "Open connections at which idle ones give way, or else new ones wait"),
    SETTING(max_connections_per_client, COUNT(1, MAX_CONNECTIONS), OR_OFF, .default_text = "off",
            .help = "Open connections that one IPv4 address or IPv6 /64 may have"),
    SETTING(timeouts, .section = &listener_timeouts_section,
            .help = "Time limits on the client side"),
    SETTING(tls, .section = &listener_tls_section,
            .help = "Terminates the clients' TLS"),
    SETTING(max_streams, COUNT(1, 10000), .default_text = "128", .needs_http = true,
            .help = "Requests that one HTTP/2 connection may have open"),
    SETTING_AT(accept_proxy_protocol, proxy_senders, .type = &proxy_senders_type,
            .default_text = "false",
            .help = "The networks that may connect, each with a PROXY header; true means "
                    "trusted_proxies"),
    SETTING(trusted_proxies, LIST_OF(network_type),
            .help = "The networks of proxies that are trusted to report the client's address"),
    SETTING(priority, CHOICE("low", "normal", "high"), .default_text = "normal",
            .help = "Who is served first when a pool is full"),
    SETTING_AT(access_log, logging, CHOICE("on", "off"), .default_text = "on",
            .help = "Whether the access log has its requests"),
    SETTING_AT(buffer, http.buffer, .section = &listener_buffer_section, .needs_http = true,
            .help = "Which bodies are buffered, so that slow clients occupy no backend"),
    SETTING_AT(auth, http.auth, .type = &auth_choice_type, WORDS("none", "api_key"),
            .default_text = "none", .needs_http = true,
            .help = "What a request needs: none, api_key, or a name under 'auth'"),
    SETTING_AT(compress, http.compress, .type = &compress_type,
            WORDS("off", "zstd", "br", "gzip"), .default_text = "off",
            .needs_http = true,
            .help = "The codings that text is compressed with, such as [zstd, br, gzip]"),
    LISTENER_AND_ROUTE_SETTINGS,
};
SECTION(listener, .noun = "listener");
#undef OWNER

/* clang-format on */
