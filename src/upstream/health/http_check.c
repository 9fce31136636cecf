/* A GET whose status decides, and whose answer may carry the backend's load. */
#include "http/h1/body.h"
#include "http/h1/parse.h"
#include "upstream/health/check.h"
#include "upstream/pool/load_report.h"

#define MAX_BODY_SIZE 65536

static bool sets_header(const struct health_config *health, const char *name)
{
    ARRAY_EACH (header, health->headers) {
        if (slice_is_any_case(header->name, name))
            return true;
    }
    return false;
}

void check_write_fields(const struct health_config *health, const struct backend_config *backend,
                        struct text *out)
{
    const char *own_name =
        address_is_unix(&backend->address.address) ? "localhost" : backend->address.text;
    if (health->tls.client && health->tls.client->server_name)
        own_name = health->tls.client->server_name;
    if (!sets_header(health, "Host"))
        text_printf(out, "Host: %s\r\n", health->host ? health->host : own_name);
    if (!sets_header(health, "User-Agent"))
        text_add_string(out, "User-Agent: evenkeel/" EVENKEEL_VERSION "\r\n");
    ARRAY_EACH (header, health->headers)
        text_printf(out, "%.*s: %.*s\r\n", SLICE_ARGS(header->name), SLICE_ARGS(header->value));
    text_add_string(out, "Connection: close\r\n\r\n");
}

static void write_request(const struct health_config *health, const struct backend_config *backend,
                          struct text *out)
{
    text_printf(out, "GET %s HTTP/1.1\r\n", health->path);
    check_write_fields(health, backend, out);
}

static enum http_body_event gather_body(const struct http_head *head, struct slice rest,
                                        bool is_final, struct text *body)
{
    struct http_body decoder = http_body_start(head);
    struct slice piece;
    enum http_body_event event;
    while ((event = http_body_next(&decoder, &rest, &piece)) == BODY_DATA)
        text_add(body, piece);
    bool ends_here = event == BODY_TRAILERS || (is_final && head->framing == BODY_UNTIL_CLOSE);
    return ends_here ? BODY_END : event;
}

/* The status has passed. A body too long to be a report leaves the load unknown. */
static bool evaluate_body(const struct load_source *source, const struct http_head *head,
                          struct slice rest, bool is_final, struct check_outcome *outcome)
{
    if (rest.length > MAX_BODY_SIZE)
        return true;
    struct text body = {0};
    enum http_body_event event = gather_body(head, rest, is_final, &body);
    if (event == BODY_END && !body.failed)
        outcome->load = source->kind == LOAD_JSON ? load_from_json(text_slice(&body), source->name)
                                                  : load_from_text(text_slice(&body));
    text_free(&body);
    if (event == BODY_MALFORMED || (event == BODY_NEEDS_MORE && is_final))
        return check_finish(outcome, false, "the body was malformed or cut short");
    return event == BODY_END;
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    struct http_parsed parsed;
    const struct http_head *head = &parsed.head;
    enum http_parse_status status;
    do
        status = http_parse_response(&response, &parsed);
    while (status == HTTP_COMPLETE && head->status < 200);
    if (status == HTTP_INCOMPLETE)
        return is_final && check_finish(outcome, false, "closed without a whole answer");
    if (status != HTTP_COMPLETE)
        return check_finish(outcome, false, "the answer is not valid HTTP: %s",
                            http_fault_describe(head->fault).string);

    check_finish(outcome, status_is_listed(&health->status, head->status), "status %u",
                 head->status);
    if (!outcome->passed || health->load.kind == LOAD_NONE)
        return true;
    if (health->load.kind == LOAD_BODY || health->load.kind == LOAD_JSON)
        return evaluate_body(&health->load, head, response, is_final, outcome);
    outcome->load = load_take_from_head(&health->load, &parsed.head);
    return true;
}

const struct check_kind http_check = {.write_request = write_request, .evaluate = evaluate};
