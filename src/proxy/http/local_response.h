/* Small responses that evenkeel makes itself, such as redirects and error pages. For stages, on the
 * client's worker. */
#pragma once

#include "proxy/http/stage.h"

struct local_response {
    unsigned status;
    const char *content_type; /* NULL for plain text */
    struct slice body;
    size_t field_count;
    struct http_field fields[8];
};

void local_response_add(struct local_response *response, struct slice name, struct slice value);

/* Delivers the response, and ends the exchange as COMPLETED_LOCALLY unless it has ended already. */
enum stage_result local_response_send(struct local_response *response, struct exchange *exchange);

enum stage_result local_response_redirect(struct exchange *exchange, unsigned status,
                                          struct slice location);
enum stage_result local_response_text(struct exchange *exchange, unsigned status,
                                      struct slice text);
