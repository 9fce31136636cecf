#include "http/date.h"
#include "http/h1/hop.h"
#include "http/h1/write.h"
#include "http/target.h"
#include "messages.h"

#define GET "GET / HTTP/1.1\n"
#define OLD_GET "GET / HTTP/1.0\n"

static struct http_parsed parsed;

static void assert_fields(const struct http_head *head, const char *expected)
{
    struct text fields = {0};
    describe_fields(head, &fields);
    ck_assert_str_eq(text_string(&fields), expected);
    text_free(&fields);
}

static const struct {
    const char *name;
    enum http_field_kind kind;
} kinds[] = {
    {"TE", FIELD_TE},
    {"hOST", FIELD_HOST},
    {"Hosts", FIELD_OTHER},
    {"Content_Length", FIELD_CGI_VARIABLE},
    {"Script-Name", FIELD_OTHER},
    {"X.Evenkeel.Application", FIELD_EVENKEEL},
    {"Proxy-Authorization", FIELD_PROXY_HOP},
    {"X-Forwarded-Proto", FIELD_FORWARDED_PROTO},
    {"X-Forwarded-Protocol", FIELD_FORWARDED_OTHER},
    {"X-Real-IP", FIELD_FORWARDED_OTHER},
    {"X_Forwarded-For", FIELD_FORWARDED_LOOKALIKE},
    {"X_Other", FIELD_OTHER},
};

TEST_EACH(a_field_is_known_by_its_whole_name_in_any_case, kinds)
{
    ck_assert_int_eq(http_field_kind_of(slice_of(kinds[_i].name)), kinds[_i].kind);
}

TEST(removing_a_field_takes_every_repeat_and_keeps_the_order)
{
    struct http_head *head = parse_head(GET "a: 1\nC: 2\nA: 3\nb: 4\n\n", &parsed);
    http_head_remove(head, slice_of("a"));
    assert_fields(head, "C=2;b=4;");
}

TEST(a_kept_head_outlives_the_bytes_that_it_came_from)
{
    char bytes[] = "PUT /x HTTP/1.1\nA: 1\nConnection: upgrade\nUpgrade: u\n\n";
    struct arena arena = {0};
    struct http_head head = *parse_head(bytes, &parsed);
    ck_assert(http_strip_hop(&head, &(struct http_hop){0}) &&
              http_head_move_to_arena(&head, 1, &arena));
    memset(bytes, 0, sizeof bytes);
    memset(&parsed, 0, sizeof parsed);
    http_head_add(&head, (struct http_field){SLICE("B"), SLICE("2"), .kind = FIELD_OTHER});
    ck_assert(slice_is(head.method, "PUT") && slice_is(head.target, "/x"));
    ASSERT_SLICE(head.upgrade, "u");
    assert_fields(&head, "A=1;B=2;");
    arena_free(&arena);
}

static const char *const stripped[][2] = {
    {GET "b: 1\nKeep-Alive: 1\nTE: x\nUpgrade: x\nProxy-Connection: x\nA: 2\n\n", "b=1;A=2;"},
    {GET "a: 1\nB: 2\nc: 3\nConnection: A ,, close\nConnection: b\n\n", "c=3;"},
    {GET "Host: a\nContent-Length: 1\nX-Forwarded-For: b\n"
         "Connection: host, content-length, x-forwarded-for\n\n",
     "Host=a;Content-Length=1;X-Forwarded-For=b;"},
};

TEST_EACH(only_hop_by_hop_fields_are_stripped, stripped)
{
    ck_assert(http_strip_hop(parse_head(stripped[_i][0], &parsed), &(struct http_hop){0}));
    assert_fields(&parsed.head, stripped[_i][1]);
}

static const struct {
    const char *head;
    struct http_hop hop;
} hops[] = {
    {GET "\n", {true, 0}},
    {GET "Connection: keep-alive, CLOSE\n\n", {false, 0}},
    {OLD_GET "\n", {false, 0}},
    {OLD_GET "Connection: Keep-Alive\n\n", {true, 0}},
    {"HTTP/1.1 200\nKeep-Alive: max=9, timeout=5\n\n", {true, 5}},
};

TEST_EACH(a_head_says_whether_and_how_long_its_connection_lasts, hops)
{
    struct http_hop hop;
    ck_assert(http_strip_hop(parse_head(hops[_i].head, &parsed), &hop));
    ck_assert(hop.keeps_alive == hops[_i].hop.keeps_alive);
    ck_assert_uint_eq(hop.idle_seconds, hops[_i].hop.idle_seconds);
}

static const char *const upgrades[][2] = {
    {GET "Connection: keep-alive, Upgrade\nUpgrade: websocket\n\n", "websocket"},
    {"HTTP/1.1 101\nUpgrade: websocket\n\n", "websocket"},
    {GET "Upgrade: websocket\n\n", ""},
    {OLD_GET "Connection: upgrade\nUpgrade: websocket\n\n", ""},
    {GET "Connection: upgrade\nUpgrade: websocket, H2C\n\n", ""},
};

TEST_EACH(an_upgrade_counts_only_if_properly_asked_for_and_not_to_h2c, upgrades)
{
    ck_assert(http_strip_hop(parse_head(upgrades[_i][0], &parsed), &(struct http_hop){0}));
    ASSERT_SLICE(parsed.head.upgrade, upgrades[_i][1]);
}

TEST(a_connection_field_that_lists_too_much_is_refused)
{
    struct http_head *head = parse_head(
        GET "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,0,1,2,3,4,5,6\n\n",
        &parsed);
    ck_assert(!http_strip_hop(head, &(struct http_hop){0}));
}

TEST(trailers_cannot_carry_framing_or_forwarding_fields)
{
    struct slice input = slice_of("Content-Length: x\r\nSum: 1\r\nHost: a\r\nX-Real-IP: b\r\n"
                                  "Transfer-Encoding: chunked\r\n\r\n");
    ck_assert_int_eq(http_parse_trailers(&input, &parsed), HTTP_COMPLETE);
    http_strip_trailers(&parsed.head);
    assert_fields(&parsed.head, "Sum=1;");
}

static const struct {
    const char *head;
    const char *target; /* NULL if refused */
    const char *host;
} targets[] = {
    {GET "Host: [::1]:80\n\n", "/", "[::1]:80"},
    {OLD_GET "\n", "/", ""},
    {"OPTIONS * HTTP/1.1\nHost: a\n\n", "*", "a"},
    {"GET HTTP://b:1/x?y HTTP/1.1\nHost: a\n\n", "/x?y", "b:1"},
    {"GET http://b?y HTTP/1.0\n\n", "/?y", "b"},
    {"OPTIONS http://b HTTP/1.0\n\n", "*", "b"},
    {.head = GET "\n"},
    {.head = GET "Host: a\nHost: a\n\n"},
    {.head = GET "Host: a/b\n\n"},
    {.head = GET "Host: a:b\n\n"},
    {.head = "GET * HTTP/1.0\n\n"},
    {.head = "GET x HTTP/1.0\n\n"},
    {.head = "GET /#x HTTP/1.0\n\n"},
    {.head = "GET ftp://b/ HTTP/1.0\n\n"},
    {.head = "GET http://a@b/ HTTP/1.0\n\n"},
    {.head = "GET http:///x HTTP/1.0\n\n"},
};

TEST_EACH(a_request_is_settled_to_one_host_and_a_path, targets)
{
    struct text spare = {0};
    struct http_head *head = parse_head(targets[_i].head, &parsed);
    ck_assert(http_normalize_target(head, &spare) == (targets[_i].target != NULL));
    if (targets[_i].target) {
        ASSERT_SLICE(head->target, targets[_i].target);
        ASSERT_SLICE(http_head_value(head, "host"), targets[_i].host);
    }
    text_free(&spare);
}

static const struct {
    const char *head;
    enum http_framing framing;
    const char *written;
} framings[] = {
    {OLD_GET "content-length: 007\nA: 1\nContent-Length: 7\n\n", BODY_SIZED,
     "GET / HTTP/1.1\r\ncontent-length: 7\r\nA: 1\r\n\r\n"},
    {"HTTP/1.1 200 OK\nContent-Length: 7\n\n", BODY_CHUNKED,
     "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"},
    {"HTTP/1.1 304\nContent-Length: 7\n\n", BODY_NONE,
     "HTTP/1.1 304 \r\nContent-Length: 7\r\n\r\n"},
    {"HTTP/1.1 204\nContent-Length: 7\n\n", BODY_NONE, "HTTP/1.1 204 \r\n\r\n"},
    {"HTTP/1.1 103\nContent-Length: 7\n\n", BODY_NONE, "HTTP/1.1 103 \r\n\r\n"},
};

TEST_EACH(a_written_head_states_its_framing_once_at_most, framings)
{
    struct text out = {0};
    http_write_head(parse_head(framings[_i].head, &parsed), framings[_i].framing, NULL, &out);
    ck_assert_str_eq(text_string(&out), framings[_i].written);
    text_free(&out);
}

/* Leaves the meaning of the head in `meaning`, and the head as it is passed on in `text`. */
static void pass_on(struct text *text, struct text *meaning)
{
    struct http_head *head = parse_head(text_string(text), &parsed);
    HOLDS(http_strip_hop(head, &(struct http_hop){0}));
    text_printf(meaning, "%.*s %.*s %u %.*s %.*s %d %ju ", SLICE_ARGS(head->method),
                SLICE_ARGS(head->target), head->status, SLICE_ARGS(head->reason),
                SLICE_ARGS(head->upgrade), head->framing, (uintmax_t)head->content_length);
    describe_fields(head, meaning);
    struct text written = {0};
    http_write_head(head, head->framing, NULL, &written);
    text_free(text);
    *text = written;
}

TEST(a_written_head_parses_back_the_same)
{
    static const char *const starts[] = {GET, "M-SEARCH /é?a|b HTTP/1.1\r\n", "HTTP/1.1 200\n",
                                         "HTTP/1.1 599 Not\tso good \r\n"};
    static const char *const lengths[] = {"\n", "content-length: 0\n\n",
                                          "Content-Length: 9223372036854775807\n\n",
                                          "Transfer-Encoding: Chunked\n\n"};
    static const char *const fields[] = {
        "a:\n",          "A: \t1 \t2 \r\n", "x_y:é\xff:\n",          "Host: a\n",
        "Cookie: a=b\n", "Upgrade: u\n",    "Connection: upgrade\n", "Connection: a, close\n",
        "TE: trailers\n"};
    struct random random = {1};
    for (int i = 0; i < 5000; i++) {
        struct text text = {0};
        struct text before = {0};
        struct text after = {0};
        text_add_string(&text, ONE_OF(&random, starts));
        for (unsigned count = random_below(&random, 8); count > 0; count--)
            text_add_string(&text, ONE_OF(&random, fields));
        text_add_string(&text, ONE_OF(&random, lengths));
        pass_on(&text, &before);
        pass_on(&text, &after);
        if (!slice_equal(text_slice(&before), text_slice(&after)))
            ck_abort_msg("'%s' became '%s'", before.data, after.data);
        text_free(&text);
        text_free(&before);
        text_free(&after);
    }
}

TEST(a_date_is_written_in_the_fixed_form)
{
    struct http_date date = http_date_format(784111777);
    ck_assert_str_eq(date.string, "Sun, 06 Nov 1994 08:49:37 GMT");
}
