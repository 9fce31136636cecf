#include "unit.h"

#include "check_backend.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"
#define BAD_BODY "the body was malformed or cut short"

static struct health_config health_with(struct load_source load)
{
    static struct status_range passing = {200, 299};
    return (struct health_config){
        .type = HEALTH_HTTP, .path = "/up", .status = {&passing, 1}, .load = load};
}

static const struct {
    const char *name;
    struct load_source source;
    const char *answer;
    const char *reason;
    double load;
} answers[] = {
    {"interim head", {LOAD_NONE, ""}, "HTTP/1.1 103 Hints\r\n\r\n" OK "\r\n", "status 200", NAN},
    {"bad body that is not needed", {LOAD_NONE, ""}, CHUNKED "zz\r\n", "status 200", NAN},
    {"bad body that is needed", {LOAD_BODY, ""}, CHUNKED "zz\r\n", BAD_BODY, NAN},
    {"short body", {LOAD_BODY, ""}, OK "Content-Length: 4\r\n\r\n0.5", BAD_BODY, NAN},
    {"body ended by a close", {LOAD_BODY, ""}, OK "\r\n0.5", "status 200", 0.5},
    {"nothing after the last chunk", {LOAD_BODY, ""}, CHUNKED "1\r\n2\r\n0\r\n", "status 200", 2},
    {"bad trailers", {LOAD_BODY, ""}, CHUNKED "1\r\n2\r\n0\r\nx y\r\n\r\n", "status 200", 2},
    {"load in a header", {LOAD_HEADER, "Load"}, OK "Load: 3\r\n\r\n", "status 200", 3},
    {"half a head", {LOAD_NONE, ""}, OK, "closed without a whole answer", NAN},
};

TEST_EACH(an_http1_answer_has_one_verdict_however_it_is_split, answers)
{
    struct health_config health = health_with(answers[_i].source);
    struct slice answer = slice_of(answers[_i].answer);
    for (size_t split = 0; split < answer.length; split++) {
        struct check_backend backend;
        backend_open(&backend, &health);
        HOLDS(backend_send(&backend, (struct slice){answer.data, split}) ||
              backend_send(&backend, slice_from(answer, split)) || backend_shutdown(&backend));
        const struct check_outcome *got = &backend.outcome;
        if (strcmp(got->reason, answers[_i].reason) != 0 ||
            got->passed != (strcmp(got->reason, "status 200") == 0) ||
            (isnan(answers[_i].load) ? !isnan(got->load) : got->load != answers[_i].load))
            ck_abort_msg("%s, split at %zu: '%s' with load %g", answers[_i].name, split,
                         got->reason, got->load);
        backend_close(&backend);
    }
}

TEST(interim_heads_without_end_fail_an_http1_check)
{
    struct health_config health = health_with((struct load_source){LOAD_NONE, ""});
    struct text heads = {0};
    while (heads.length < 300000)
        text_add_string(&heads, "HTTP/1.1 102 Processing\r\n\r\n");
    struct check_backend backend;
    backend_open(&backend, &health);
    ck_assert(backend_send(&backend, text_slice(&heads)) && !backend.outcome.passed);
    backend_close(&backend);
    text_free(&heads);
}

TEST(a_configured_header_replaces_a_checks_own)
{
    struct health_config health = health_with((struct load_source){LOAD_NONE, ""});
    health.headers =
        (header_list){&(struct http_field){SLICE("user-agent"), .value = SLICE("me")}, 1};
    struct check_backend backend;
    char sent[200] = "";
    backend_open(&backend, &health);
    ck_assert_int_gt(read(backend.fd, sent, sizeof sent - 1), 0);
    ck_assert_str_eq(sent,
                     "GET /up HTTP/1.1\r\nHost: b\r\nuser-agent: me\r\nConnection: close\r\n\r\n");
    backend_close(&backend);
}
