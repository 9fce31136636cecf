/* The HTTP check, for a backend that speaks HTTP/2: its request and its answer are translated. */
#include "http/h1/parse.h"
#include "upstream/health/check.h"
#include "upstream/health/http2_codec.h"

static void write_request(const struct health_config *health, const struct backend_config *backend,
                          struct text *out)
{
    struct text plain = {0};
    struct http_parsed parsed;
    http_check.write_request(health, backend, &plain);
    struct slice rest = text_slice(&plain);
    if (http_parse_request(&rest, &parsed) == HTTP_COMPLETE)
        h2_check_write_request(&parsed.head, health->tls.client != NULL, slice_of(""), out);
    else
        out->failed = true;
    text_free(&plain);
}

/* Trailers and a late fault count for nothing once the verdict could have been reached without
 * them, or it would depend on how the bytes were split. */
static bool evaluate(const struct health_config *health, struct slice bytes, bool is_final,
                     struct check_outcome *outcome)
{
    struct h2_check_response response = h2_check_read_response(bytes);
    struct text plain = {0};
    text_printf(&plain, "HTTP/1.1 %u\r\n%.*s\r\n", response.status, (int)response.head_length,
                text_string(&response.fields));
    text_add(&plain, text_slice(&response.body));
    bool has_begun = response.has_head && (response.is_complete || response.body.length > 0);
    bool is_decided =
        (has_begun &&
         http_check.evaluate(health, text_slice(&plain), response.is_complete, outcome)) ||
        ((is_final || response.is_broken) && check_finish(outcome, false, NO_HTTP2_RESPONSE));
    text_free(&plain);
    h2_check_response_free(&response);
    return is_decided;
}

const struct check_kind http2_check = {write_request, evaluate, .speaks_http2 = true};
