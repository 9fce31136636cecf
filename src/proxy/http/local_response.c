#include "proxy/http/local_response.h"

#include "http/date.h"

void local_response_add(struct local_response *response, struct slice name, struct slice value)
{
    response->fields[response->field_count++] =
        (struct http_field){name, value, .kind = FIELD_OTHER};
}

enum stage_result local_response_send(struct local_response *response, struct exchange *exchange)
{
    struct http_date date = http_date_format(time(NULL));
    const char *type =
        response->content_type ? response->content_type : "text/plain; charset=utf-8";
    local_response_add(response, slice_of("Date"), slice_of(date.string));
    if (response->body.length > 0)
        local_response_add(response, slice_of("Content-Type"), slice_of(type));

    struct http_head head = {
        .status = response->status,
        .reason = slice_of(http_status_reason(response->status)),
        .framing = http_status_has_body(response->status) ? BODY_SIZED : BODY_NONE,
        .content_length = response->body.length,
        .fields = {response->fields, response->field_count},
    };
    exchange_end(exchange, COMPLETED_LOCALLY);
    exchange_keep_coding(exchange);
    exchange_deliver(exchange, &(struct piece){&head, response->body, .is_last = true});
    return STAGE_ENDED;
}

enum stage_result local_response_redirect(struct exchange *exchange, unsigned status,
                                          struct slice location)
{
    struct local_response response = {status, .body = SLICE("")};
    local_response_add(&response, slice_of("Location"), location);
    return local_response_send(&response, exchange);
}

enum stage_result local_response_text(struct exchange *exchange, unsigned status, struct slice text)
{
    return local_response_send(&(struct local_response){status, .body = text}, exchange);
}
