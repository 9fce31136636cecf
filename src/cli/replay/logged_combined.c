/* Parses the common and combined formats:
 *
 *     [PREFIX] [HOST[:PORT]] CLIENT IDENT USER [TIME] "REQUEST" STATUS SIZE
 *         ["REFERER" "USER-AGENT" ["X-FORWARDED-FOR"]] [NAME=VALUE]... */
#include "cli/replay/logged.h"

#include "cli/replay/quoted.h"
#include "http/syntax.h"

#define MAX_HEAD_WORDS 48
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* nginx and evenkeel write \xHH. Apache also writes \", \\, \n and their like. */
static struct slice unescape(struct slice text, struct arena *arena)
{
    if (!memchr(text.data, '\\', text.length))
        return slice_is(text, "-") ? slice_of("") : text;
    char *start = arena_take(arena, text.length);
    if (!start)
        return slice_of("");
    char *out = start;
    while (text.length > 0) {
        bool is_hex = text.length >= 4 && slice_starts_with(text, "\\x") &&
                      hex_digit_value(text.data[2]) >= 0 && hex_digit_value(text.data[3]) >= 0;
        if (is_hex) {
            *out++ = (char)(hex_digit_value(text.data[2]) * 16 + hex_digit_value(text.data[3]));
            scan_take(&text, 4);
        } else {
            *out++ = scan_escaped_byte(&text);
        }
    }
    return slice_between(start, out);
}

static struct slice take_word(struct slice *rest)
{
    while (rest->length > 0 && *rest->data == ' ')
        *rest = slice_from(*rest, 1);
    return slice_split(rest, ' ');
}

/* grep and kubectl put a file's name and a colon, or a tab, right before the line. Colours end in
 * an m. */
static struct slice without_prefix(struct slice word)
{
    for (const char *stop = "\t\033"; *stop; stop++) {
        const char *last = memrchr(word.data, *stop, word.length);
        if (last) {
            word = slice_from(word, last + 1 - word.data);
            scan_past(&word, *stop == '\033' ? "m" : "");
        }
    }
    return word;
}

static bool read_client(struct logged *logged, struct slice word)
{
    word = without_prefix(word);
    logged_read_client(logged, word);
    while (!logged->has_client && memchr(word.data, ':', word.length)) {
        slice_split(&word, ':');
        logged_read_client(logged, word);
    }
    return ip_is_known(&logged->client);
}

/* Apache's vhost_combined has NAME:PORT before the client, and other formats have only the name. */
static void read_virtual_host(struct logged *logged, struct slice word)
{
    word = without_prefix(word);
    struct slice name = scan_while(&word, LETTERS DIGITS ".-_");
    bool has_dot = memchr(name.data, '.', name.length);
    uint64_t port = 0;
    bool has_port = scan_skip(&word, ":") && slice_to_number(word, &port) && port <= UINT16_MAX;
    bool is_name = has_dot && is_one_of(name.data[name.length - 1], LETTERS) &&
                   name.data + name.length == word.data;
    if (name.length == 0 || (!has_port && !(is_name && word.length == 0)))
        return;
    logged->port = port;
    if (!slice_is(name, "_")) { /* nginx's name for a server that takes any host */
        logged->host = name;
        logged->has_host = logged->has_virtual_host = true;
    }
}

/* The user may hold spaces, and a prefix may have any number of words. So the client is the first
 * address that the usual ident, "-", follows. Failing that, it is found from the end. */
static bool read_head(struct logged *logged, struct slice head, struct slice *user)
{
    struct slice words[MAX_HEAD_WORDS];
    size_t count = 0;
    for (struct slice rest = slice_trim(head); rest.length > 0 && count < MAX_HEAD_WORDS;)
        words[count++] = take_word(&rest);
    if (count < 3)
        return false;

    size_t client = 0;
    while (client + 2 < count &&
           !(slice_is(words[client + 1], "-") && read_client(logged, words[client])))
        client++;
    if (client + 2 == count) {
        client = count - 3;
        while (client > 0 && !slice_is(words[client + 1], "-"))
            client--;
        client = slice_is(words[client + 1], "-") ? client : count - 3;
        read_client(logged, words[client]);
    }
    if (client > 0)
        read_virtual_host(logged, words[client - 1]);
    *user = words[client + 2];
    return true;
}

/* A request of HTTP/0.9 names no protocol. */
static bool read_request(struct logged *logged, struct slice request)
{
    struct slice method = take_word(&request);
    struct slice target = take_word(&request);
    struct slice protocol = slice_trim(request);
    bool is_http = protocol.length > 0 ? slice_starts_with(protocol, "HTTP/") &&
                                             !memchr(protocol.data, ' ', protocol.length)
                                       : slice_is(method, "GET");
    if (!is_http || !http_is_token(method) || http_target_length(target) < target.length ||
        slice_is(method, "PRI")) /* the preface of HTTP/2, at a server that expects HTTP/1 */
        return false;
    logged->method = method;
    logged->target = target;
    return true;
}

/* Reads the quoted fields after the size. Returns false if a quote is left open. */
static bool read_headers(struct logged *logged, struct slice *rest, struct arena *arena)
{
    struct slice *fields[] = {&logged->referer, &logged->user_agent, &logged->forwarded_for};
    size_t count = 0;
    for (struct slice text; count < LENGTH_OF(fields) && scan_skip(rest, "\""); count++) {
        if (!scan_quoted(rest, &text))
            return false;
        *fields[count] = unescape(text, arena);
        *rest = slice_trim(*rest);
    }
    logged->has_agent = count >= 2;

    /* Other formats have other values in the third field. */
    struct slice hops = logged->forwarded_for;
    const char *comma = memrchr(hops.data, ',', hops.length);
    struct ip last;
    if (hops.length > 0 &&
        !ip_parse(slice_trim(slice_from(hops, comma ? comma + 1 - hops.data : 0)), &last))
        logged->forwarded_for.length = 0;
    return true;
}

/* Reads what evenkeel adds to the format. Returns false if that is cut short. */
static bool read_own_fields(struct logged *logged, struct slice rest, struct arena *arena)
{
    while (rest.length > 0) {
        struct slice value = take_word(&rest);
        struct slice name = slice_split(&value, '=');
        if (slice_is(name, "listener"))
            logged->listener = unescape(value, arena);
        else if (slice_is(name, "route"))
            logged->route = unescape(value, arena);
        else if (slice_is(name, "reason"))
            logged->reason = unescape(value, arena);
        else if (slice_is(name, "request_id"))
            return true;
    }
    return false;
}

enum line_kind logged_parse_combined(struct slice line, const char *time_end, struct arena *arena,
                                     struct logged *logged)
{
    const char *bracket = memrchr(line.data, '[', time_end - line.data);
    struct slice user;
    if (!bracket || !read_head(logged, slice_between(line.data, bracket), &user))
        return LINE_UNKNOWN_FORMAT;
    struct slice time = slice_between(bracket + 1, time_end);
    if (!logged_read_time(logged, time, "%d/%b/%Y:%H:%M:%S") &&
        !logged_read_time(logged, time, "%Y-%m-%dT%H:%M:%S"))
        return LINE_BAD_TIME;

    struct slice rest = slice_from(line, time_end + strlen("] \"") - line.data);
    struct slice request;
    if (!scan_quoted(&rest, &request))
        return LINE_CUT_SHORT;
    struct slice status = take_word(&rest);
    if (take_word(&rest).length == 0) /* the size */
        return LINE_CUT_SHORT;
    uint64_t number = 0;
    if (!slice_is(status, "-") && (status.length != 3 || !slice_to_number(status, &number)))
        return LINE_UNKNOWN_FORMAT;
    logged->status = number;

    rest = slice_trim(rest);
    if (!read_headers(logged, &rest, arena))
        return LINE_CUT_SHORT;
    logged->is_own = slice_starts_with(rest, "listener=");
    if (logged->is_own && !read_own_fields(logged, rest, arena))
        return LINE_CUT_SHORT;
    if (logged->is_own)
        logged->application = logged->user = unescape(user, arena);
    request = unescape(request, arena);
    return request.length == 0 || read_request(logged, request) ? LINE_LOGGED : LINE_NO_REQUEST;
}
