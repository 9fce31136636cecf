/* The request that forward authentication sends to its service, and what the answer means. Only the
 * check's worker may call these. If memory runs out, the request's arena is marked as failed. */
#pragma once

#include "auth/kind.h"

/* request.c: fills `message` with a GET that has the client's headers and describes its request. */
void forward_auth_make_request(const struct auth_check *check, struct request_message *message);

/* request.c: whether the service and a backend might take the path for different ones. */
bool forward_auth_path_is_ambiguous(const struct request *request);

/* answer.c: decides the check. Both arguments must be in the request's arena. */
void forward_auth_judge(struct auth_check *check, struct http_head *answer, struct slice body);
