/* The HTTP check: a GET over HTTP/1 or HTTP/2. The status and any expected text decide the verdict,
 * and the response may carry the backend's load. */
#include "upstream/health/check.h"
#include "upstream/pool/load_report.h"

#define MAX_BODY_SIZE 65536

static void make_request(const struct health_config *health, struct piece *request,
                         struct arena *arena UNUSED)
{
    request->head->method = slice_of("GET");
    request->head->target = slice_of(health->path);
}

/* Fails the check for a response that lacks a needed part. Returns false if more may yet come. */
static bool fail_if_ended(const struct check_response *response, struct check_outcome *outcome)
{
    if (response->end == CHANNEL_BLOCKED)
        return false;
    if (response->is_http2)
        return check_finish(outcome, false, NO_HTTP2_RESPONSE);
    if (response->head)
        return check_finish(outcome, false, "the body was malformed or cut short");
    if (response->end != CHANNEL_MALFORMED && response->end != CHANNEL_HEAD_TOO_LARGE)
        return check_finish(outcome, false, "closed without a whole answer");
    return check_finish(outcome, false, "the answer is not valid HTTP: %s",
                        http_fault_describe(response->fault).string);
}

static bool has_expected_text(const struct health_config *health, struct slice body)
{
    return health->expect.length == 0 ||
           (body.length > 0 && memmem(body.data, MIN(body.length, MAX_BODY_SIZE),
                                      health->expect.data, health->expect.length));
}

/* Fails the check for a body without the expected text. Returns false if that may yet come. */
static bool fail_for_body(const struct check_response *response, struct check_outcome *outcome)
{
    struct slice body = text_slice(&response->body);
    if (body.length >= MAX_BODY_SIZE || response->is_too_long)
        return check_finish(outcome, false,
                            "the first %d KiB of the body lack the text of health.expect",
                            MAX_BODY_SIZE >> 10);
    if (response->end != CHANNEL_PIECE)
        return fail_if_ended(response, outcome);
    return check_finish_quoting(outcome, false, "the body lacks the text of health.expect; it is '",
                                body, "'");
}

static bool evaluate(const struct health_config *health, const struct check_response *response,
                     struct check_outcome *outcome)
{
    const struct load_source *source = &health->load;
    struct slice body = text_slice(&response->body);
    bool is_whole = response->end == CHANNEL_PIECE;
    /* An HTTP/2 backend that fails after the head resets the stream, so a head alone is no proof.
     */
    if (!response->head || (response->is_http2 && body.length == 0 && !is_whole))
        return fail_if_ended(response, outcome);

    unsigned status = response->head->status;
    check_finish(outcome, status_is_listed(&health->status, status), "status %u", status);
    if (!outcome->passed)
        return true;
    if (!has_expected_text(health, body))
        return fail_for_body(response, outcome);
    if (source->kind != LOAD_BODY && source->kind != LOAD_JSON) {
        outcome->load = load_take_from_head(source, response->head);
        return true;
    }
    /* A body too long to be a report leaves the load unknown. */
    if (body.length > MAX_BODY_SIZE || response->is_too_long)
        return true;
    if (!is_whole)
        return fail_if_ended(response, outcome);
    outcome->load =
        source->kind == LOAD_JSON ? load_from_json(body, source->name) : load_from_text(body);
    return true;
}

const struct check_kind http_check = {.make_request = make_request, .evaluate_response = evaluate};
