#include "observe/end_reason.h"

const char *const party_names[] = {"proxy", "client", "backend"};

const struct end_reason_info end_reasons[END_REASON_COUNT] = {
    [REJECTED_LIMIT] = {BY_PROXY, 429, "A rate limit was reached; try again later."},
    [REJECTED_DENIED] = {BY_PROXY, 403, "This is not open to your network."},
    [REJECTED_NO_KEY] = {BY_PROXY, 401, "Send a valid API key, as a bearer token or in X-API-Key."},
    [REJECTED_FORBIDDEN] = {BY_PROXY, 403, "This API key may not call this."},
    [REJECTED_AMBIGUOUS_PATH] = {BY_PROXY, 400, "The path can be read in more than one way."},
    [REJECTED_NO_BACKEND] = {BY_PROXY, 503, "No server is available."},
    [REJECTED_QUEUE_FULL] = {BY_PROXY, 503, "Every server is busy."},
    [REJECTED_QUEUE_TIMEOUT] = {BY_PROXY, 503, "Every server stayed busy for too long."},
    [REJECTED_OVERLOAD] = {BY_PROXY, 503, "The servers are overloaded; try again shortly."},
    [REJECTED_CONNECT_FAILED] = {BY_BACKEND, 502, "The server could not be reached."},
    [REJECTED_CONNECT_TIMEOUT] = {BY_BACKEND, 504, "The server could not be reached in time."},
    [REJECTED_BAD_REQUEST] = {BY_PROXY, 400, "The request is malformed or ambiguous."},
    [REJECTED_HEAD_TIMEOUT] = {BY_PROXY, 408, "The head of the request came too slowly."},
    [REJECTED_TARGET_TOO_LONG] = {BY_PROXY, 414, "The URL is too long."},
    [REJECTED_HEAD_TOO_LARGE] = {BY_PROXY, 431, "The request's headers are too many or too large."},
    [REJECTED_BODY_TOO_LARGE] = {BY_PROXY, 413, "The body of the request is too large."},
    [REJECTED_METHOD] = {BY_PROXY, 501, "CONNECT is not offered here."},
    [REJECTED_NO_ROUTE] = {BY_PROXY, 404, "Nothing is served at this address."},
    [REJECTED_MISDIRECTED] = {BY_PROXY, 421, "This connection was made for another host."},
    [REJECTED_OUT_OF_RANGE] = {BY_PROXY, 400, "The key of the request is in no server's range."},
    [REJECTED_LOOP] = {BY_PROXY, 508,
                       "The request has come back to a cache that it has been through."},
    [REJECTED_NOT_CACHED] = {BY_PROXY, 504,
                             "It is not in the cache, and the request allows nothing else."},
    [REJECTED_NO_SPACE] = {BY_PROXY, 507, "There is no space to hold the body of the request."},
    [REJECTED_RESOURCES] = {BY_PROXY, 503, "The proxy is short of resources."},

    [CLOSED_CLIENT_RESET] = {BY_CLIENT, 0, NULL},
    [CLOSED_BACKEND_RESET] = {BY_BACKEND, 0, NULL},

    [COMPLETED_PROXIED] = {BY_BACKEND, 0, NULL},
    [ABORTED_CLIENT_LEFT] = {BY_CLIENT, 0, NULL},
    [ABORTED_CLIENT_TIMEOUT] = {BY_PROXY, 408, "The body of the request came too slowly."},
    [ABORTED_BACKEND_RESET] = {BY_BACKEND, 502, "The server closed the connection."},
    [ABORTED_BACKEND_TIMEOUT] = {BY_PROXY, 504, "The server did not answer in time."},
    [ABORTED_BAD_RESPONSE] = {BY_PROXY, 502, "The server's answer is malformed."},
    [ABORTED_DEADLINE] = {BY_PROXY, 504, "The call's deadline has passed."},
    [ABORTED_BACKEND_DOWN] = {BY_PROXY, 502, "The server failed its health checks."},
};
