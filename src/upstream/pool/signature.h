/* A request's signature says which requests count as the same when a backend is compared with its
 * peers. Any thread may compute one. */
#pragma once

#include "route/request.h"

/* Neither hash is ever 0. */
struct request_signature {
    uint64_t url;     /* of the method, host, path and query */
    uint64_t pattern; /* of the method and the path without its numbers and ids */
};

/* `peer_group` identifies the backends that could be given the request, so that unrelated pools get
 * different signatures. The request must have a head. */
struct request_signature request_signature_of(const struct request *request,
                                              const void *peer_group);
