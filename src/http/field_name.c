/* Classifies header fields by name, including the spellings that CGI servers confuse. */
#include "base/wildcard.h"
#include "http/head.h"

/* Maps a letter to lower case, a digit to itself, and anything else to `-`. */
static char fold(char c)
{
    if ((c | 0x20) >= 'a' && (c | 0x20) <= 'z')
        return (char)(c | 0x20);
    return c >= '0' && c <= '9' ? c : '-';
}

bool http_names_are_alike(struct slice a, struct slice b)
{
    for (size_t i = 0; a.length == b.length && i < a.length; i++) {
        if (fold(a.data[i]) != fold(b.data[i]))
            return false;
    }
    return a.length == b.length;
}

bool http_name_matches(struct slice pattern, struct slice name)
{
    return wildcard_matches(pattern, name, fold);
}

static bool folded_starts_with(struct slice name, const char *prefix)
{
    size_t i = 0;
    while (prefix[i] && i < name.length && fold(name.data[i]) == prefix[i])
        i++;
    return !prefix[i];
}

/* Whether the name has a separator other than `-`. */
static bool has_odd_separator(struct slice name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] != '-' && fold(name.data[i]) == '-')
            return true;
    }
    return false;
}

#define MAX_KNOWN_NAME 19
#define MAX_NAMES_PER_LENGTH 8

/* Indexed by the length of the name. The FIELD_OTHER entries are variables of CGI (RFC 3875, 4.1)
 * and its successors. They matter only when spelt with another separator: gunicorn, for example,
 * takes a Script_Name field for SCRIPT_NAME itself. */
/* clang-format off */
static const struct known_name {
    const char *name;
    enum http_field_kind kind;
} known_names[MAX_KNOWN_NAME + 1][MAX_NAMES_PER_LENGTH + 1] = {
    [2] = {{"te", FIELD_TE}},
    [4] = {{"host", FIELD_HOST}, {"date", FIELD_DATE}},
    [5] = {{"proxy", FIELD_CGI_VARIABLE}}, /* becomes HTTP_PROXY, which HTTP clients obey */
    [6] = {{"cookie", FIELD_COOKIE}, {"expect", FIELD_EXPECT}},
    [7] = {{"upgrade", FIELD_UPGRADE}},
    [9] = {{"forwarded", FIELD_FORWARDED_OTHER}, {"auth-type", FIELD_OTHER},
           {"path-info", FIELD_OTHER}},
    [10] = {{"connection", FIELD_CONNECTION}, {"keep-alive", FIELD_KEEP_ALIVE}},
    [11] = {{"remote-addr", FIELD_OTHER}, {"remote-host", FIELD_OTHER},
            {"remote-port", FIELD_OTHER}, {"remote-user", FIELD_OTHER},
            {"request-uri", FIELD_OTHER}, {"script-name", FIELD_OTHER},
            {"server-name", FIELD_OTHER}, {"server-port", FIELD_OTHER}},
    [12] = {{"content-type", FIELD_OTHER}, {"query-string", FIELD_OTHER},
            {"remote-ident", FIELD_OTHER}},
    [13] = {{"authorization", FIELD_AUTHORIZATION}, {"document-root", FIELD_OTHER}},
    [14] = {{"content-length", FIELD_CONTENT_LENGTH}, {"request-method", FIELD_OTHER}},
    [15] = {{"path-translated", FIELD_OTHER}, {"script-filename", FIELD_OTHER},
            {"server-protocol", FIELD_OTHER}},
    [16] = {{"proxy-connection", FIELD_PROXY_HOP}, {"www-authenticate", FIELD_WWW_AUTHENTICATE}},
    [17] = {{"transfer-encoding", FIELD_TRANSFER_ENCODING}},
    [18] = {{"proxy-authenticate", FIELD_PROXY_HOP}},
    [19] = {{"proxy-authorization", FIELD_PROXY_HOP}},
};
/* clang-format on */

static enum http_field_kind kind_of_extension(struct slice name)
{
    if (folded_starts_with(name, "x-evenkeel-"))
        return FIELD_EVENKEEL;
    enum http_field_kind kind = FIELD_OTHER;
    if (http_names_are_alike(name, slice_of("x-forwarded-for")))
        kind = FIELD_FORWARDED_FOR;
    else if (http_names_are_alike(name, slice_of("x-forwarded-proto")))
        kind = FIELD_FORWARDED_PROTO;
    else if (http_names_are_alike(name, slice_of("x-forwarded-host")))
        kind = FIELD_FORWARDED_HOST;
    else if (http_names_are_alike(name, slice_of("x-request-id")))
        kind = FIELD_REQUEST_ID;
    else if (folded_starts_with(name, "x-forwarded-") ||
             http_names_are_alike(name, slice_of("x-real-ip")))
        kind = FIELD_FORWARDED_OTHER;
    return kind != FIELD_OTHER && has_odd_separator(name) ? FIELD_FORWARDED_LOOKALIKE : kind;
}

enum http_field_kind http_field_kind_of(struct slice name)
{
    if (name.length == 0)
        return FIELD_OTHER;
    char initial = (char)(name.data[0] | 0x20);
    if (initial == 'x')
        return kind_of_extension(name);
    if (name.length > MAX_KNOWN_NAME)
        return FIELD_OTHER;
    for (const struct known_name *known = known_names[name.length]; known->name; known++) {
        if (known->name[0] != initial)
            continue;
        if (strncasecmp(name.data, known->name, name.length) == 0)
            return known->kind;
        if (folded_starts_with(name, known->name))
            return FIELD_CGI_VARIABLE;
    }
    return FIELD_OTHER;
}
