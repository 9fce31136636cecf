#include "upstream/health/resp.h"

#define MAX_LINE_LENGTH 1024
#define MAX_STRING_LENGTH 131072
#define AUTH_REFUSED "it refused AUTH"
#define HAS_NO_PASSWORD "it has no password"

static struct resp_reply reply_of(enum resp_type type, const char *text)
{
    return (struct resp_reply){type, slice_of(text)};
}

static struct resp_reply take_string(struct slice *rest, struct slice digits)
{
    uint64_t length;
    if (!slice_to_number(digits, &length) || length > MAX_STRING_LENGTH)
        return reply_of(RESP_MALFORMED, "");
    if (rest->length < length + 2)
        return reply_of(RESP_INCOMPLETE, "");
    struct resp_reply reply = {RESP_STRING, {rest->data, length}};
    *rest = slice_from(*rest, length + 2);
    return reply;
}

struct resp_reply resp_take(struct slice *rest)
{
    if (rest->length == 0)
        return reply_of(RESP_INCOMPLETE, "");
    char marker = rest->data[0];
    const char *end = memmem(rest->data, MIN(rest->length, MAX_LINE_LENGTH), "\r\n", 2);
    if (!is_one_of(marker, "+-$*") || (!end && rest->length >= MAX_LINE_LENGTH))
        return reply_of(RESP_MALFORMED, "");
    if (!end)
        return reply_of(RESP_INCOMPLETE, "");
    struct slice line = slice_between(rest->data + 1, end);
    *rest = slice_from(*rest, 1 + line.length + 2);
    if (marker == '+' || marker == '-')
        return (struct resp_reply){marker == '+' ? RESP_STATUS : RESP_ERROR, line};
    if (slice_is(line, "-1"))
        return reply_of(RESP_NULL, "");
    return marker == '*' ? (struct resp_reply){RESP_ARRAY, line} : take_string(rest, line);
}

void resp_add_command(struct text *out, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    text_printf(out, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        text_printf(out, "$%zu\r\n%s\r\n", strlen(words[i]), words[i]);
}

void resp_add_auth(struct text *out, const struct login *login)
{
    if (login->user)
        RESP_ADD_COMMAND(out, "AUTH", login->user, login->password ? login->password : "");
    else if (login->password)
        RESP_ADD_COMMAND(out, "AUTH", login->password);
}

/* An error can quote the command's arguments, so only known words of it are kept. */
static const char *describe_auth_error(struct slice error)
{
    static const char *const known[][2] = {
        {"ERR max number of clients", "ERR max number of clients reached"},
        {"DENIED", "DENIED Redis is running in protected mode"},
        {"ERR AUTH <password> called without", HAS_NO_PASSWORD},
        {"ERR Client sent AUTH, but no password", HAS_NO_PASSWORD},
        {"WRONGPASS", "WRONGPASS"},
        {"ERR invalid password", "WRONGPASS"},
    };
    for (size_t i = 0; i < LENGTH_OF(known); i++) {
        if (slice_starts_with(error, known[i][0]))
            return known[i][1];
    }
    return AUTH_REFUSED;
}

struct resp_reply resp_take_after_auth(struct slice *rest, const struct login *login)
{
    struct resp_reply reply = resp_take(rest);
    if ((!login->user && !login->password) || reply.type == RESP_INCOMPLETE)
        return reply;
    if (reply.type == RESP_ERROR)
        return reply_of(RESP_ERROR, describe_auth_error(reply.text));
    return reply.type == RESP_STATUS ? resp_take(rest) : reply_of(RESP_MALFORMED, "");
}

bool resp_fail(struct resp_reply reply, bool is_final, const char *password_key,
               struct check_outcome *outcome)
{
    static const char *const advice[][2] = {
        {"NOAUTH", "it asks for a password; set"},
        {"WRONGPASS", "it says that the user or password is wrong; check"},
        {HAS_NO_PASSWORD, HAS_NO_PASSWORD "; remove"},
        {AUTH_REFUSED, AUTH_REFUSED "; check"},
    };
    if (reply.type == RESP_INCOMPLETE)
        return is_final && check_finish(outcome, false, NO_WHOLE_ANSWER);
    if (reply.type != RESP_ERROR)
        return check_finish(outcome, false, NOT_REDIS);
    for (size_t i = 0; i < LENGTH_OF(advice); i++) {
        if (slice_starts_with(reply.text, advice[i][0]))
            return check_finish(outcome, false, "%s health.%s", advice[i][1], password_key);
    }
    return check_finish_quoting(outcome, false, "it says: ", reply.text, "");
}
