#include "cli/replay/logged.h"

#include "base/text.h"
#include "unit.h"

#define TIME "[25/Dec/2026:10:00:00 +0000]"
#define TIME_IN_SECONDS 1798192800
#define COMMON "192.0.2.1 - - " TIME " \"GET /a HTTP/1.1\" 200 5"
#define REQUEST(text) "192.0.2.1 - - " TIME " \"" text "\" 200 5"
#define CLIENT(text) text " " TIME " \"GET /a HTTP/1.1\" 200 5"
#define OWN_FIELDS " pool=p backend=- tries=1 ended_by=backend reason=proxied request_id=5c"
#define JSON(members)                                                                       \
    "{\"time\":\"2026-12-25T10:00:00.000Z\",\"client\":\"192.0.2.1\",\"listener\":\"web\"," \
    "\"reason\":\"proxied\"" members "}"
#define JSON_GET JSON(",\"method\":\"GET\",\"target\":\"/a\"")
#define PLAIN "192.0.2.1 method=GET target=/a"
#define PLAIN_JSON "192.0.2.1 listener=web method=GET target=/a reason=proxied"

static const struct {
    const char *name;
    const char *line;
    const char *fields;
} requests[] = {
    {"common", COMMON, PLAIN},
    {"combined", COMMON " \"http://r/\" \"curl 8\"", PLAIN " referer=http://r/ user_agent=curl 8"},
    {"nginx's escapes", COMMON " \"-\" \"a\\x22b\\x5Cx22\"", PLAIN " user_agent=a\"b\\x22"},
    {"Apache's escapes", COMMON " \"a\\\\\" \"a\\\" \\\"b\"",
     PLAIN " referer=a\\ user_agent=a\" \"b"},
    {"nginx's main", COMMON " \"-\" \"-\" \"10.0.0.1, ::1\"", PLAIN " forwarded_for=10.0.0.1, ::1"},
    {"another third field", COMMON " \"-\" \"-\" \"2.75\" rt=0.1", PLAIN},
    {"JSON in a header", COMMON " \"-\" \"{\" \"-\"", PLAIN " user_agent={"},
    {"vhost_combined", "a.test:8443 " COMMON, "192.0.2.1 :8443 method=GET host=a.test target=/a"},
    {"a virtual host alone", "a.test " COMMON, "192.0.2.1 method=GET host=a.test target=/a"},
    {"IPv6", CLIENT("2001:db8::1 - -"), "2001:db8::1 method=GET target=/a"},
    {"link-local IPv6", CLIENT("fe80::1%eth0 - -"), "fe80::1 method=GET target=/a"},
    {"a Unix socket", CLIENT("unix: - -"), "unix method=GET target=/a"},
    {"a host name as the client", CLIENT("pc.test - jo ann"), "? method=GET target=/a"},
    {"an ident", CLIENT("192.0.2.1 jo ann"), PLAIN},
    {"a user with spaces", CLIENT("192.0.2.1 - jo [x] 10.0.0.9 - ann"), PLAIN},
    {"Apache's empty user", CLIENT("192.0.2.1 - \"\""), PLAIN},
    {"a time zone", "192.0.2.1 - - [25/Dec/2026:04:30:00 -0530] \"GET /a HTTP/2.0\" 304 -", PLAIN},
    {"ISO 8601", "192.0.2.1 - - [2026-12-25T11:00:00+01:00] \"GET /a HTTP/3\" 200 5", PLAIN},
    {"HTTP/0.9", REQUEST("GET /a"), PLAIN},
    {"an absolute target", REQUEST("GET http://u:p@a.test:81?q HTTP/1.1"),
     "192.0.2.1 method=GET host=a.test:81 target=/?q"},
    {"evenkeel's combined",
     CLIENT("192.0.2.1 - shop") " \"-\" \"-\" listener=web route=a\\x20b" OWN_FIELDS,
     "192.0.2.1 listener=web route=a b method=GET target=/a reason=proxied application=shop "
     "user=shop"},
    {"a connection in combined", "- - - " TIME " \"-\" 000 5 \"-\" \"-\" listener=db" OWN_FIELDS,
     "unix listener=db reason=proxied"},
    {"syslog", "<190>Dec 25 10:00:00 10.0.0.9 nginx: " COMMON, PLAIN},
    {"RFC 5424", "<190>1 2026-12-25T10:00:00.000Z a.test nginx 12 - - " COMMON, PLAIN},
    {"journalctl", "Dec  5 10:00:00 a.test evenkeel[12]: " JSON_GET, PLAIN_JSON},
    {"CRI", "2026-12-25T10:00:00.123456789Z stdout F " COMMON, PLAIN},
    {"docker logs -t", "2026-12-25T10:00:00.123456789Z " COMMON, PLAIN},
    {"Compose's colours", "\033[36mweb-1  | \033[0m" COMMON, PLAIN},
    {"grep", "access.log.1:17:" COMMON, PLAIN},
    {"Docker's file",
     "{\"log\":\"192.0.2.1 - - " TIME " \\\"GET /a HTTP/1.1\\\" 200 5\\n\",\"time\":\"x\"}", PLAIN},
    {"a byte order mark", "\ufeff" JSON_GET, PLAIN_JSON},
    {"a connection in JSON", JSON(""), "192.0.2.1 listener=web reason=proxied"},
    {"nested members",
     JSON(",\"attempts\":[{\"route\":\"]}\\\"\"}],\"timing\":{\"host\":1},\"route\":null , "
          "\"method\" : \"GET\",\"target\":\"/a\""),
     PLAIN_JSON},
    {"JSON's escapes", JSON(",\"route\":\"\\/\\u00e9\\ud83d\\ude00\\ud83d\\\\\""),
     "192.0.2.1 listener=web route=/\u00e9\U0001f600\ufffd\\ reason=proxied"},
};

#define AS_NAME(name) #name,

TEST_EACH(a_line_gives_its_fields, requests)
{
    static const char *const names[] = {LOGGED_TEXTS(AS_NAME)};
    struct arena arena = {0};
    struct logged logged;
    enum line_kind kind = logged_parse(slice_of(requests[_i].line), &arena, &logged);
    ck_assert_msg(kind == LINE_LOGGED, "%s: kind %d", requests[_i].name, kind);
    ck_assert_int_eq(logged.time, TIME_IN_SECONDS * SECOND);

    struct text fields = {0};
    text_add_string(&fields, !logged.has_client            ? "?"
                             : ip_is_known(&logged.client) ? ip_format(&logged.client).string
                                                           : "unix");
    if (logged.port != 0)
        text_printf(&fields, " :%u", logged.port);
    for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++) {
        if (logged.texts[i].length > 0)
            text_printf(&fields, " %s=%.*s", names[i], SLICE_ARGS(logged.texts[i]));
    }
    ck_assert_msg(strcmp(text_string(&fields), requests[_i].fields) == 0, "%s: %s",
                  requests[_i].name, text_string(&fields));
    text_free(&fields);
    arena_free(&arena);
}

static const struct {
    const char *name;
    const char *line;
    enum line_kind kind;
} others[] = {
    {"no request", REQUEST("-"), LINE_NO_REQUEST},
    {"an empty request", REQUEST(""), LINE_NO_REQUEST},
    {"a TLS handshake", REQUEST("\\x16\\x03\\x01 \\x00"), LINE_NO_REQUEST},
    {"another protocol", REQUEST("SSH-2.0-Go x"), LINE_NO_REQUEST},
    {"a space in the target", REQUEST("GET /a b HTTP/1.1"), LINE_NO_REQUEST},
    {"a blank line", " \t", LINE_OTHER},
    {"the daemon's text", "2026-12-25T10:00:00.000Z info ready", LINE_OTHER},
    {"the daemon's JSON", "{\"time\":\"x\",\"level\":\"info\",\"message\":\"ready\"}", LINE_OTHER},
    {"nginx's errors", "2026/12/25 10:00:00 [error] 7#7: *1 open() \"/x\" failed", LINE_OTHER},
    {"Apache's errors", "[Fri Dec 25 10:00:00.1 2026] [core:notice] [pid 1] AH00094", LINE_OTHER},
    {"systemd", "Dec 25 10:00:00 a systemd[1]: Started evenkeel.service.", LINE_OTHER},
    {"journalctl's own", "-- Boot 0123 --", LINE_OTHER},
    {"prose", "hello", LINE_UNKNOWN_FORMAT},
    {"cut in the request", "192.0.2.1 - - " TIME " \"GET /a", LINE_CUT_SHORT},
    {"cut in a header", COMMON " \"-\" \"cu", LINE_CUT_SHORT},
    {"cut in evenkeel's fields", COMMON " \"-\" \"-\" listener=web route=ap", LINE_CUT_SHORT},
    {"cut JSON", "{\"listener\":\"web\",\"method\":\"GET\"", LINE_BROKEN_JSON},
    {"two objects", JSON_GET JSON_GET, LINE_BROKEN_JSON},
    {"other JSON", "{\"request\":\"GET / HTTP/1.1\"}", LINE_FOREIGN_JSON},
    {"a bad month", "192.0.2.1 - - [25/Dez/2026:10:00:00 +0000] \"GET /\" 200 5", LINE_BAD_TIME},
    {"a far year", "192.0.2.1 - - [25/Dec/9999:10:00:00 +0000] \"GET /\" 200 5", LINE_BAD_TIME},
};

TEST_EACH(a_line_without_a_request_is_told_apart, others)
{
    struct arena arena = {0};
    struct logged logged;
    enum line_kind kind = logged_parse(slice_of(others[_i].line), &arena, &logged);
    ck_assert_msg(kind == others[_i].kind, "%s: kind %d", others[_i].name, kind);
    arena_free(&arena);
}
