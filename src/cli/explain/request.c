#include "cli/explain/request.h"

#include <errno.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include "base/scan.h"
#include "http/escape.h"
#include "http/syntax.h"
#include "http/url.h"
#include "route/path.h"

/* More than all the flags but -H can add. */
#define MAX_IMPLIED_FIELDS 8

static bool read_scheme(struct slice *rest, struct typed_url *url)
{
    static const char *const names[] = {"", "http", "https", "tcp", "tls"};
    static const unsigned ports[] = {80, 80, 443, 0, 443};
    struct slice after = *rest;
    struct slice name = scan_until(&after, ":/?#");
    bool has_scheme = scan_skip(&after, "://");
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        if (has_scheme ? i > 0 && slice_is_any_case(name, names[i]) : i == 0)
            *url = (struct typed_url){.scheme = i, .port = ports[i]};
    }
    *rest = has_scheme ? after : *rest;
    return !has_scheme || url->scheme != SCHEME_NONE;
}

/* Returns what is wrong with the URL, or NULL. The path is sent as it is typed. */
static const char *read_url(struct report *report, struct slice rest, struct typed_url *url,
                            struct slice *user)
{
    struct offline_request *request = &report->request;
    *url = (struct typed_url){0};
    if (!read_scheme(&rest, url))
        return "has another scheme than http, https, tcp or tls";
    struct slice authority = scan_until(&rest, "/?#");
    const char *at = memrchr(authority.data, '@', authority.length);
    if (at) {
        *user = slice_between(authority.data, at);
        authority = slice_from(authority, user->length + 1);
    }

    struct slice name = http_host_name(authority);
    uint64_t port = url->port;
    url->has_port = authority.length > name.length + 1;
    if (url->has_port && (!slice_to_number(slice_from(authority, name.length + 1), &port) ||
                          port == 0 || port > UINT16_MAX))
        return "has a port that is not from 1 to 65535";
    name = name.length > 0 ? name : slice_of("localhost");
    bool is_bracketed = name.length > 2 && name.data[0] == '[' && name.data[name.length - 1] == ']';
    url->host = is_bracketed ? (struct slice){name.data + 1, name.length - 2} : name;
    request->host =
        port == url->port
            ? name
            : slice_of(report_format(report, "%.*s:%u", SLICE_ARGS(name), (unsigned)port));
    url->port = port;
    if (!is_bracketed && memchr(name.data, ':', name.length))
        return "has a host with a ':' in it; write a port as a number, and IPv6 in brackets";

    rest = scan_until(&rest, "#");
    request->target =
        ARENA_JOIN(&report->arena, slice_of(slice_starts_with(rest, "/") ? "" : "/"),
                   escape_url(rest, "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}", &report->arena));
    return NULL;
}

static bool is_given_with_h(const struct invocation *invocation, const char *name)
{
    ARRAY_EACH (given, invocation->flags) {
        struct slice line = slice_of(given->value);
        if (strcmp(given->flag->name, "header") == 0 &&
            slice_is_any_case(scan_until(&line, ":;"), name))
            return true;
    }
    return false;
}

/* -H replaces or removes a field that another flag implies. */
static void imply(const struct invocation *invocation, struct report *report, const char *name,
                  const char *value)
{
    header_list *headers = &report->request.headers;
    if (value && value[0] && !is_given_with_h(invocation, name))
        headers->items[headers->count++] =
            (struct http_field){.name = slice_of(name), .value = slice_of(value)};
}

/* As in curl, "Name:" sends no such field, and "Name;" sends an empty one. */
static bool read_header(struct report *report, struct slice line)
{
    struct offline_request *request = &report->request;
    struct slice name = scan_until(&line, ":;");
    bool is_empty = slice_is(slice_trim(line), ";");
    if (!http_is_token(name) || (!is_empty && !scan_skip(&line, ":")))
        return false;
    struct slice value = is_empty ? slice_of("") : slice_trim(line);
    if (slice_is_any_case(name, "Host"))
        request->host = value;
    else if (is_empty || value.length > 0)
        request->headers.items[request->headers.count++] =
            (struct http_field){.name = name, .value = value};
    return true;
}

static const char *basic_credentials(struct report *report, struct slice user)
{
    bool has_password = memchr(user.data, ':', user.length);
    struct slice pair = ARENA_JOIN(&report->arena, user, slice_of(has_password ? "" : ":"));
    unsigned char *encoded = arena_take(&report->arena, pair.length / 3 * 4 + 5);
    if (!encoded)
        return NULL;
    EVP_EncodeBlock(encoded, (const unsigned char *)pair.data, (int)pair.length);
    return report_format(report, "Basic %s", (const char *)encoded);
}

/* Only the length of a body matters, so a file is measured and not read. */
static bool add_length(const struct given_flag *given, uint64_t *length)
{
    struct stat file;
    if (given->value[0] != '@' || strcmp(given->flag->name, "data-raw") == 0)
        *length += strlen(given->value);
    else if (stat(given->value + 1, &file) == 0)
        *length += file.st_size;
    else
        return print_error("cannot measure %s: %s", given->value + 1, strerror(errno));
    return true;
}

static enum exit_status read_repeated_flags(const struct invocation *invocation,
                                            struct report *report, bool *has_body)
{
    const char *cookies = "";
    uint64_t length = 0;
    ARRAY_EACH (given, invocation->flags) {
        const char *name = given->flag->name;
        if (strcmp(name, "header") == 0 && !read_header(report, slice_of(given->value)))
            return usage_error(invocation->command, "-H takes a header, such as 'X-Beta: 1'");
        if (strcmp(name, "cookie") == 0 && !strchr(given->value, '='))
            return usage_error(invocation->command, "-b takes cookies, such as 'a=1; b=2'");
        if (strcmp(name, "cookie") == 0)
            cookies =
                report_format(report, "%s%s%s", cookies, cookies[0] ? "; " : "", given->value);
        if (slice_starts_with(slice_of(name), "data")) {
            length += *has_body; /* the & between two parts */
            *has_body = true;
            if (!add_length(given, &length))
                return EXIT_FAILED;
        }
    }
    imply(invocation, report, "Cookie", cookies);
    if (*has_body && !is_given_with_h(invocation, "Transfer-Encoding"))
        imply(invocation, report, "Content-Length", report_format(report, "%zu", (size_t)length));
    if (*has_body)
        imply(invocation, report, "Content-Type", "application/x-www-form-urlencoded");
    return EXIT_DONE;
}

enum exit_status explain_read_request(const struct invocation *invocation, struct report *report,
                                      struct typed_url *url)
{
    const struct command *command = invocation->command;
    if (invocation->operands.count != 1)
        return usage_error(command, "give one URL, such as https://example.com/cart");
    if (!ARENA_ARRAY(&report->arena, report->request.headers,
                     invocation->flags.count + MAX_IMPLIED_FIELDS))
        return fail("out of memory");
    struct slice user = {0};
    const char *fault = read_url(report, slice_of(invocation->operands.items[0]), url, &user);
    if (fault)
        return usage_error(command, "the URL %s", fault);

    const char *named_user = flag_value(invocation, "user");
    if (user.length > 0) /* a + is a space only in a query */
        user = query_decode(escape_header(user, "+", &report->arena), &report->arena);
    if (named_user || user.length > 0)
        imply(invocation, report, "Authorization",
              basic_credentials(report, named_user ? slice_of(named_user) : user));
    imply(invocation, report, "User-Agent", flag_value(invocation, "user-agent"));
    imply(invocation, report, "Referer", flag_value(invocation, "referer"));
    if (flag_value(invocation, "compressed"))
        imply(invocation, report, "Accept-Encoding", "gzip, br, zstd");
    bool has_body = false;
    enum exit_status status = read_repeated_flags(invocation, report, &has_body);

    const char *method = flag_value(invocation, "request");
    if (!method)
        method = flag_value(invocation, "head") ? "HEAD" : has_body ? "POST" : "GET";
    report->request.method = slice_of(method);
    if (status == EXIT_DONE && !http_is_token(report->request.method))
        return usage_error(command, "-X takes a method, such as POST");
    return status;
}
