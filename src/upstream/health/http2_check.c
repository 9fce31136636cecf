/* The HTTP check, for a backend that speaks HTTP/2: its request and its answer are translated. */
#include "http/h1/parse.h"
#include "upstream/health/check.h"
#include "upstream/health/http2_exchange.h"

static void write_request(const struct health_config *health, const struct backend_config *backend,
                          struct text *out)
{
    struct text plain = {0};
    struct http_parsed parsed;
    http_check.write_request(health, backend, &plain);
    struct slice rest = text_slice(&plain);
    if (http_parse_request(&rest, &parsed) == HTTP_COMPLETE)
        http2_write_request(&parsed.head, health->tls.client != NULL, slice_of(""), out);
    else
        out->failed = true;
    text_free(&plain);
}

/* Trailers and a late fault count for nothing once the verdict could have been reached without
 * them, or it would depend on how the bytes were split. */
static bool judge(const struct health_config *health, struct slice bytes, bool is_all,
                  struct finding *finding)
{
    struct http2_answer answer = http2_read_answer(bytes);
    struct text plain = {0};
    text_printf(&plain, "HTTP/1.1 %u\r\n%.*s\r\n", answer.status, (int)answer.head_length,
                text_string(&answer.fields));
    text_add(&plain, text_slice(&answer.body));
    bool has_begun = answer.has_head && (answer.is_whole || answer.body.length > 0);
    bool is_decided =
        (has_begun && http_check.judge(health, text_slice(&plain), answer.is_whole, finding)) ||
        ((is_all || answer.is_broken) && conclude(finding, false, NO_HTTP2_ANSWER));
    text_free(&plain);
    http2_answer_free(&answer);
    return is_decided;
}

const struct check_kind http2_check = {write_request, judge, .speaks_http2 = true};
