#include "http/mask.h"

#include "base/block_scan.h"
#include "base/scan.h"
#include "http/segment.h"

#define MAX_NAME_LENGTH 256
#define MIN_AUTHORIZATION_CODE_LENGTH 16

/* Names are compared in lower case, by their letters alone. */
static const struct slice credential_endings[] = {
    SLICE("token"),       SLICE("secret"),        SLICE("passwd"),       SLICE("pwd"),
    SLICE("passphrase"),  SLICE("passcode"),      SLICE("signature"),    SLICE("credential"),
    SLICE("credentials"), SLICE("authorization"), SLICE("assertion"),    SLICE("jwt"),
    SLICE("apikey"),      SLICE("accesskey"),     SLICE("accesskeyid"),  SLICE("secretkey"),
    SLICE("privatekey"),  SLICE("authkey"),       SLICE("appkey"),       SLICE("sessionkey"),
    SLICE("sessionid"),   SLICE("sessid"),        SLICE("samlresponse"), SLICE("codeverifier"),
    SLICE("tokenhint"),   SLICE("oauthverifier"), SLICE("authcode"),     SLICE("accesscode"),
};

/* These count only as a whole last word, so that "monkey" and "bypass" are left alone. */
static const struct slice credential_words[] = {
    SLICE("key"), SLICE("auth"), SLICE("pass"), SLICE("pw"),      SLICE("sig"),
    SLICE("sid"), SLICE("otp"),  SLICE("hmac"), SLICE("session"), SLICE("bearer"),
};

static const struct slice ordinary_endings[] = {
    SLICE("sortkey"),    SLICE("cachekey"),  SLICE("partitionkey"), SLICE("primarykey"),
    SLICE("foreignkey"), SLICE("publickey"), SLICE("pagetoken"),
};

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

/* The length of the first of `endings` that `name` ends with, or 0. `name` is not empty. */
static size_t ending_length(struct slice name, const struct slice *endings, size_t count)
{
#pragma GCC unroll 32 /* which makes each last letter a constant, for every logged parameter */
    for (const struct slice *ending = endings; ending < endings + count; ending++) {
        if (ending->data[ending->length - 1] == name.data[name.length - 1] &&
            ending->length <= name.length &&
            slice_equal(slice_from(name, name.length - ending->length), *ending))
            return ending->length;
    }
    return 0;
}

#define ENDING_LENGTH(name, endings) ending_length(name, endings, LENGTH_OF(endings))

bool name_suggests_credential(struct slice name)
{
    char letters[MAX_NAME_LENGTH];
    bool starts_word[MAX_NAME_LENGTH];
    struct slice plain = {letters, 0};
    char previous = '\0';
    for (size_t i = name.length - MIN(name.length, MAX_NAME_LENGTH); i < name.length; i++) {
        char c = name.data[i];
        if (is_lower(c) || is_upper(c)) {
            starts_word[plain.length] = is_lower(previous) ? is_upper(c) : !is_upper(previous);
            letters[plain.length++] = (char)(c | 0x20);
        }
        previous = c;
    }
    if (plain.length < 2)
        return false;
    size_t word = ENDING_LENGTH(plain, credential_words);
    if ((word > 0 && starts_word[plain.length - word]) || ENDING_LENGTH(plain, credential_endings))
        return !ENDING_LENGTH(plain, ordinary_endings);
    return memmem(plain.data, plain.length, "password", strlen("password"));
}

bool name_is_among(struct slice name, parameter_names names)
{
    ARRAY_EACH (each, names) {
        if (*each && slice_is_any_case(name, *each))
            return true;
    }
    return false;
}

bool parameter_is_hidden(struct slice name, parameter_names hidden_names)
{
    return name_is_among(name, hidden_names) || name_suggests_credential(name);
}

/* Takes one character from `rest`, which is not empty, and decodes it if it is an escape. */
static char read_decoded(struct slice *rest)
{
    int byte = rest->data[0] == '%' ? escaped_byte(*rest) : -1;
    char c = (char)(byte < 0 ? rest->data[0] : byte);
    *rest = slice_from(*rest, byte < 0 ? 1 : 3);
    return c;
}

static bool starts_parameter(char c)
{
    return c == '?' || c == '&' || c == ';' || c == '#';
}

static byte_block may_precede_secret(byte_block block)
{
    return (block == '?') | (block == '&') | (block == ';') | (block == '#') | (block == ':') |
           (block == '%');
}

/* Drops the bytes after which neither a parameter nor a user's name can start. */
static struct slice skip_ordinary(struct slice rest)
{
    rest = slice_from(rest, block_scan(rest, may_precede_secret));
    while (rest.length > 0 && !starts_parameter(rest.data[0]) && rest.data[0] != ':' &&
           rest.data[0] != '%')
        rest = slice_from(rest, 1);
    return rest;
}

/* A header or a group may hold a query with no path before it. */
static bool starts_with_parameter(struct slice text)
{
    for (size_t i = 0; i < text.length && text.data[i] != '/' && text.data[i] != '?'; i++) {
        if (text.data[i] == '=')
            return true;
    }
    return false;
}

/* In a query, most servers take ';' as part of a value. So ';' ends a value only before "NAME=". */
static size_t query_value_length(struct slice rest, bool is_nested)
{
    for (size_t i = 0; i < rest.length; i++) {
        struct slice here = slice_from(rest, i);
        if (here.data[0] == '&' || (is_nested && slice_starts_with(here, "%26")))
            return i;
        size_t next =
            here.data[0] == ';' ? 1 + slice_length_before(slice_from(here, 1), "=&;?/#") : 0;
        if (next > 1 && next < here.length && here.data[next] == '=')
            return i;
    }
    return rest.length;
}

/* Returns the "user:password" of "user:password@host:port", the target of a CONNECT. */
static struct slice userinfo_of_authority(struct slice authority)
{
    const char *at = memrchr(authority.data, '@', authority.length);
    if (!at || slice_length_before(authority, "/?# ") < authority.length)
        return (struct slice){0};
    struct slice userinfo = slice_between(authority.data, at);
    bool has_both_colons = memchr(userinfo.data, ':', userinfo.length) &&
                           memchr(at, ':', authority.length - userinfo.length);
    return has_both_colons ? userinfo : (struct slice){0};
}

/* Returns the "user:password" of "scheme://user:password@host/", or an empty slice. */
static struct slice userinfo_of(struct slice url)
{
    size_t scheme = slice_length_before(url, "/?#");
    if (scheme == 0 || !slice_starts_with(slice_from(url, scheme - 1), "://"))
        return userinfo_of_authority(url);
    struct slice authority = slice_from(url, scheme + strlen("//"));
    const char *at = memrchr(authority.data, '@', slice_length_before(authority, "/?#"));
    return at ? slice_between(authority.data, at) : (struct slice){0};
}

/* The same for a URL within another, which may be escaped. `rest` follows its colon. */
static struct slice nested_userinfo_of(struct slice rest)
{
    for (int slashes = 0; slashes < 2; slashes++) {
        if (rest.length == 0 || read_decoded(&rest) != '/')
            return (struct slice){0};
    }
    struct slice userinfo = {rest.data, 0};
    while (rest.length > 0) {
        const char *here = rest.data;
        char c = read_decoded(&rest);
        if (is_one_of(c, "/?#& "))
            break;
        if (c == '@')
            userinfo = slice_between(userinfo.data, here);
    }
    return userinfo;
}

/* Adds what lies between `*copied_to` and `secret`, and then the mask. */
static void mask(struct slice secret, const char **copied_to, struct text *out)
{
    if (secret.length == 0)
        return;
    text_add(out, slice_between(*copied_to, secret.data));
    text_add_string(out, MASK);
    *copied_to = secret.data + secret.length;
}

/* OAuth sends a browser back with `code` and `state`, and that code can be exchanged for tokens. */
static bool is_authorization_code(struct slice name, struct slice value, struct slice url)
{
    return slice_is(name, "code") &&
           slice_length_before(value, "&") >= MIN_AUTHORIZATION_CODE_LENGTH &&
           memmem(url.data, url.length, "state=", strlen("state="));
}

static void mask_parameters(struct slice rest, parameter_names hidden_names, bool may_have_userinfo,
                            const char **copied_to, struct text *out)
{
    const struct slice url = rest;
    char name[MAX_NAME_LENGTH];
    size_t length = 0;
    bool is_in_name = starts_with_parameter(rest);
    bool is_in_path = !is_in_name;
    while (rest.length > 0) {
        if (!is_in_name && (rest = skip_ordinary(rest)).length == 0)
            break;
        bool is_escaped = rest.data[0] == '%';
        char c = read_decoded(&rest);
        struct slice userinfo =
            c == ':' && may_have_userinfo ? nested_userinfo_of(rest) : (struct slice){0};
        if (userinfo.length > 0) {
            mask(userinfo, copied_to, out);
            rest = slice_between(*copied_to, rest.data + rest.length);
        } else if (starts_parameter(c)) {
            is_in_path &= is_escaped || c == ';' || c == '&';
            is_in_name = true;
            length = 0;
        } else if (c == '/' && is_in_path) {
            is_in_name = false;
        } else if (c == '=' && is_in_name) {
            is_in_name = false;
            if (!parameter_is_hidden((struct slice){name, length}, hidden_names) &&
                !is_authorization_code((struct slice){name, length}, rest, url))
                continue;
            struct slice value = {rest.data, is_in_path ? slice_length_before(rest, "/;?#")
                                                        : query_value_length(rest, is_escaped)};
            mask(value, copied_to, out);
            rest = slice_from(rest, value.length);
        } else if (is_in_name && length < sizeof name) {
            name[length++] = c;
        }
    }
}

struct slice url_mask(struct slice url, parameter_names hidden_names, struct text *buffer)
{
    if (url.length == 0)
        return url;
    const char *copied_to = url.data;
    const char *end = url.data + url.length;
    text_clear(buffer);
    bool may_have_userinfo = memchr(url.data, '@', url.length) || memchr(url.data, '%', url.length);
    if (may_have_userinfo && url.data[0] != '/')
        mask(userinfo_of(url), &copied_to, buffer);
    if (may_have_userinfo || memchr(url.data, '=', url.length))
        mask_parameters(slice_between(copied_to, end), hidden_names, may_have_userinfo, &copied_to,
                        buffer);
    if (copied_to == url.data)
        return url;
    text_add(buffer, slice_between(copied_to, end));
    return buffer->failed ? slice_of(MASK) : text_slice(buffer);
}

enum masking masking_of_header(struct slice name)
{
    if (slice_is_any_case(name, "Authorization") || slice_is_any_case(name, "Proxy-Authorization"))
        return MASK_AUTHORIZATION;
    if (slice_is_any_case(name, "Cookie"))
        return MASK_COOKIES;
    if (slice_is_any_case(name, "Set-Cookie"))
        return MASK_SET_COOKIE;
    for (struct slice rest = name; rest.length > 0; scan_take(&rest, 1)) {
        if (scan_skip(&rest, "cookie")) /* such as X-Forwarded-Cookie */
            return MASK_ALL;
    }
    return name_suggests_credential(name) ? MASK_ALL : MASK_URLS;
}

/* An unknown first word may be a part of the credential. */
static void add_scheme(struct slice authorization, struct text *out)
{
    static const char *const schemes[] = {"Basic ", "Bearer ", "Digest ", "Negotiate ", "NTLM "};
    for (size_t i = 0; i < LENGTH_OF(schemes) && out->length == 0; i++) {
        if (scan_skip(&authorization, schemes[i]))
            text_add_string(out, schemes[i]);
    }
}

/* Takes one cookie off `rest`, but leaves the ';' after it. A cookie with no '=' is all value, and
 * so is one whose only '=' are the padding of Base64. */
static void add_masked_cookie(struct slice *rest, struct text *out)
{
    text_add(out, scan_while(rest, " "));
    struct slice value = scan_until(rest, ";");
    struct slice name = scan_until(&value, "=");
    scan_while(&value, "=");
    if (value.length > 0) {
        text_add(out, name);
        text_add_string(out, "=");
    }
    text_add_string(out, MASK);
}

struct slice value_mask(struct slice value, enum masking masking, parameter_names hidden_names,
                        struct text *buffer)
{
    if (masking == MASK_URLS || value.length == 0)
        return url_mask(value, hidden_names, buffer);
    text_clear(buffer);
    if (masking == MASK_SET_COOKIE) {
        add_masked_cookie(&value, buffer);
        text_add(buffer, value);
    } else if (masking == MASK_COOKIES) {
        for (; value.length > 0; text_add(buffer, scan_take(&value, 1)))
            add_masked_cookie(&value, buffer);
    } else {
        if (masking == MASK_AUTHORIZATION)
            add_scheme(value, buffer);
        text_add_string(buffer, MASK);
    }
    return buffer->failed ? slice_of(MASK) : text_slice(buffer);
}
