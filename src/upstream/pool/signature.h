/* What makes two requests the same work, when a backend is compared with its peers. */
#pragma once

#include "route/request.h"

/* Hashes, neither of which is 0. */
struct request_signature {
    uint64_t url;     /* of the method, host, path and query */
    uint64_t pattern; /* of the method and the path without its numbers and ids */
};

/* `peers` stands for the backends that could be given the request, and keeps the work of unrelated
 * pools apart. The request has a head. */
struct request_signature request_signature_of(const struct request *request,
                                              const void *peer_group);
