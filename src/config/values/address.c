/* The value types for socket addresses and networks. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"
#include "config/values/syslog.h"
#include "config/values/values.h"
#include "io/resolve.h"

#define UNIX_PREFIX "unix:"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define MAX_HOST_LENGTH 253
#define DNS_PORT 53
#define SYSLOG_PORT 514

/* The state of parsing one address. */
struct address_parser {
    struct reader *reader;
    const struct setting *setting;
    const struct node *node;
    struct address_config address;
};

#define REJECT(parser, ...) \
    (reject_value((parser)->reader, (parser)->setting, (parser)->node, __VA_ARGS__), false)

void add_path_from(struct text *out, const struct node *node, const char *path)
{
    if (path[0] != '/')
        text_add(out, source_folder(node->position.source));
    text_add_string(out, path);
}

static bool read_unix(struct address_parser *parser, const char *path)
{
    if (*path == '\0')
        return REJECT(parser, "has no path; write one, such as unix:/run/app.sock");
    struct text whole = {0};
    add_path_from(&whole, parser->node, path);
    parser->reader->arena->failed |= whole.failed;
    struct address *address = &parser->address.address;
    bool fits = address_from_path(address, text_string(&whole)) ||
                REJECT(parser,
                       "comes to a path of %zu bytes, and a socket's can have %zu; choose "
                       "a shorter one",
                       whole.length, sizeof address->local.sun_path - 1);
    text_free(&whole);
    return fits;
}

static bool read_host_name(struct address_parser *parser, const char *host, unsigned port)
{
    if (host[strspn(host, "0123456789.")] == '\0')
        return REJECT(parser, "is not an IPv4 address; write four numbers from 0 to 255");
    if (host[strspn(host, HOST_CHARACTERS)] != '\0' || strlen(host) > MAX_HOST_LENGTH)
        return REJECT(parser, "does not start with a host name or an address; write host:port");
    parser->address.host = host;
    parser->address.port = port;
    if (parser->setting->type == &dns_server_type)
        return REJECT(parser, "is a name, which would itself need DNS; write an address");
    if (parser->reader->purpose == CONFIG_TO_INSPECT || parser->setting->type == &address_type ||
        parser->setting->type == &syslog_address_type)
        return true;
    const char *error = resolve_name(host, port, &parser->address.address);
    return !error ||
           REJECT(parser, "cannot be resolved (%s); check the name, or use an address", error);
}

static bool read_host(struct address_parser *parser, struct slice written, unsigned port)
{
    bool in_brackets = written.data[0] == '[' && written.data[written.length - 1] == ']';
    const char *host =
        arena_copy(parser->reader->arena,
                   in_brackets ? (struct slice){written.data + 1, written.length - 2} : written);
    if (!host)
        return false;
    if (!in_brackets && strchr(host, ':'))
        return REJECT(parser, "looks like IPv6 without brackets; write \"[ADDRESS]:PORT\"");
    if (resolve_literal(host, port, &parser->address.address))
        return true;
    return in_brackets ? REJECT(parser, "is not an IPv6 address; write one such as \"[::1]:80\"")
                       : read_host_name(parser, host, port);
}

static bool read_host_and_port(struct address_parser *parser, const char *text, bool is_bind)
{
    const char *shown = shown_value(parser->reader->problems, parser->node);
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (strstr(text, "://"))
        return REJECT(parser, "is a URL; write only host:port");
    if (text[0] == '/')
        return REJECT(parser, "is a path; for a Unix socket write unix:%s", shown);
    if (slice_to_number(slice_of(text), &port))
        return REJECT(parser, "has no host; write 127.0.0.1:%s%s", shown,
                      is_bind ? ", or \":PORT\" for every address" : "");
    if (!colon || strchr(colon, ']'))
        return REJECT(parser, "has no port; write host:port");
    if (!slice_to_number(slice_of(colon + 1), &port) || port < 1 || port > UINT16_MAX)
        return REJECT(parser, "has a port out of range; use a number from 1 to 65535");
    if (colon > text && !slice_is(slice_between(text, colon), "*"))
        return read_host(parser, slice_between(text, colon), port);
    if (!is_bind)
        return REJECT(parser, "has no host; write one, such as 127.0.0.1:%s",
                      shown_text(parser->reader->problems, slice_of(colon + 1)).data);
    parser->address.address = (struct address){
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)},
        .both_families = true,
    };
    return true;
}

static bool read_service(struct address_parser *parser, const char *text)
{
    const char *name = text + strlen(SERVICE_PREFIX);
    if (name[strspn(name, HOST_CHARACTERS)] != '\0' || strlen(name) > MAX_HOST_LENGTH)
        return REJECT(
            parser,
            "is not an SRV name; write one such as srv:_http._tcp.example.com, with no port");
    parser->address.host = arena_copy(parser->reader->arena, slice_of(text));
    return true;
}

/* Also takes the forms of HAProxy (udp@host), Docker (udp://host) and rsyslog (@host). */
static bool read_syslog_server(struct address_parser *parser, struct slice text)
{
    if (slice_starts_with(text, "syslog:") && memchr(text.data, '=', text.length))
        return REJECT(parser, "is nginx's form; write one such as {address: udp:HOST:514, "
                              "facility: local7, tag: web}");
    if (means_yes(text.data) || text.length == 0 || memchr(text.data, ' ', text.length))
        return REJECT(parser, "is not an address; write unix:/dev/log or udp:HOST:PORT, and any "
                              "facility as {address: ..., facility: local0}");
    if (scan_skip(&text, "unix://") || scan_skip(&text, "unixgram://") ||
        scan_skip(&text, UNIX_PREFIX) || scan_skip(&text, "unix@") ||
        slice_starts_with(text, "/") || slice_starts_with(text, "./"))
        return read_unix(parser, text.data);
    if (scan_skip(&text, "tcp:") || scan_skip(&text, "tcp@") || scan_skip(&text, "tls:") ||
        scan_skip(&text, "@@"))
        return REJECT(parser, "asks for a stream, and syslog is sent in datagrams; write "
                              "udp:HOST:PORT, or unix:/dev/log for a local server that relays it");
    (void)(scan_skip(&text, "udp://") || scan_skip(&text, "udp:") || scan_skip(&text, "udp@") ||
           scan_skip(&text, "@"));

    struct ip ip;
    uint64_t port;
    if (ip_parse(text, &ip))
        return resolve_literal(text.data, SYSLOG_PORT, &parser->address.address);
    if (text.length == 0 || slice_to_number(text, &port))
        return REJECT(parser, "has no host; write one such as udp:127.0.0.1:514");
    if (!strchr(text.data, ':') || text.data[text.length - 1] == ']')
        return read_host(parser, text, SYSLOG_PORT);
    return read_host_and_port(parser, text.data, false);
}

static bool read_any_form(struct address_parser *parser, const char *text)
{
    const struct value_type *type = parser->setting->type;
    struct ip ip;
    uint64_t port;
    if (type == &syslog_address_type)
        return read_syslog_server(parser, slice_of(text));
    if (type == &dns_server_type && ip_parse(slice_of(text), &ip))
        return resolve_literal(text, DNS_PORT, &parser->address.address);
    if (type != &dns_server_type && slice_starts_with(slice_of(text), UNIX_PREFIX))
        return read_unix(parser, text + strlen(UNIX_PREFIX));
    if (type == &address_type && slice_starts_with(slice_of(text), SERVICE_PREFIX) &&
        !slice_to_number(slice_of(text + strlen(SERVICE_PREFIX)), &port))
        return read_service(parser, text);
    if (type == &address_type && text[0] == '_' && !strchr(text, ':'))
        return read_service(
            parser, ARENA_JOIN(parser->reader->arena, SLICE(SERVICE_PREFIX), slice_of(text)).data);
    return read_host_and_port(parser, text, type == &bind_type);
}

static void read_address(struct reader *reader, const struct setting *setting,
                         const struct node *node, void *value)
{
    struct address_parser parser = {reader, setting, node, .address.node = node};
    bool ok = read_any_form(&parser, node->text);
    parser.address.text = arena_copy(reader->arena, slice_of(node->text));
    if (ok)
        *(struct address_config *)value = parser.address;
}

static void write_address(const struct setting *setting, const void *value, struct text *out)
{
    const struct address_config *address = value;
    write_string(setting, &address->text, out);
    if (address->host && address->address.any.sa_family != AF_UNSPEC)
        text_printf(out, " (%s)", address_format(&address->address).string);
}

const struct value_type address_type = {sizeof(struct address_config), "127.0.0.1:9001", false,
                                        read_address, write_address};
const struct value_type dns_server_type = {sizeof(struct address_config), "127.0.0.1:53", false,
                                           read_address, write_address};
const struct value_type bind_type = {sizeof(struct address_config), "127.0.0.1:8080", false,
                                     read_address, write_address};
const struct value_type syslog_address_type = {sizeof(struct address_config), "unix:/dev/log",
                                               false, read_address, write_address};

static bool is_in_a_folder(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    return access(dirname(folder), F_OK) == 0 || errno != ENOENT;
}

static void read_socket_path(struct reader *reader, const struct setting *setting,
                             const struct node *node, void *value)
{
    struct address_parser parser = {.reader = reader, .setting = setting, .node = node};
    const char *path = parser.address.address.local.sun_path;
    if (slice_starts_with(slice_of(node->text), "unix:"))
        reject_value(reader, setting, node, "is a plain path here; remove 'unix:'");
    else if (read_unix(&parser, node->text))
        *(const char **)value = arena_copy(reader->arena, slice_of(path));
    if (*(const char **)value && reader->purpose == CONFIG_TO_SERVE && !is_in_a_folder(path))
        report_warning(reader->problems, node->position,
                       "the folder of %s does not exist; create it before the daemon starts", path);
}

const struct value_type socket_path_type = {sizeof(char *), "admin.sock", false, read_socket_path,
                                            write_string};

static void read_network(struct reader *reader, const struct setting *setting,
                         const struct node *node, void *value)
{
    if (!network_parse(slice_of(node->text), value))
        reject_value(reader, setting, node,
                     "is not a network; write one such as 10.0.0.0/8, 192.0.2.7, \"fd00::/8\" or "
                     "unix");
}

static void write_network(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    text_add_string(out, network_format(value).string);
}

const struct value_type network_type = {sizeof(struct network), "10.0.0.0/8", false, read_network,
                                        write_network};

static void read_proxy_senders(struct reader *reader, const struct setting *setting,
                               const struct node *node, void *value)
{
    struct proxy_senders *senders = value;
    struct setting networks = {.name = setting->name, .type = &network_type};
    if (means_no(node->text))
        return;
    if (node->kind == NODE_EMPTY) {
        report_error(reader->problems, node->position,
                     "%s has no value; list networks such as %s, or write false", setting->name,
                     setting->type->example);
        return;
    }
    if (!means_yes(node->text))
        read_list(reader, &networks, node, (struct any_array *)&senders->networks);
    senders->are_trusted_proxies = senders->networks.count == 0;
}

static void write_proxy_senders(const struct setting *setting, const void *value, struct text *out)
{
    const struct proxy_senders *senders = value;
    if (senders->are_trusted_proxies || senders->networks.count == 0) {
        flag_type.write(setting, &senders->are_trusted_proxies, out);
        return;
    }
    ARRAY_EACH (network, senders->networks)
        text_printf(out, "%s%s", network > senders->networks.items ? ", " : "",
                    network_format(network).string);
}

const struct value_type proxy_senders_type = {sizeof(struct proxy_senders), "[10.0.0.0/8]", true,
                                              read_proxy_senders, write_proxy_senders};
