/* The part of the FastCGI protocol that needs no connection. For one worker's thread. */
#pragma once

#include "fastcgi/params.h"
#include "upstream/protocol.h"

/* Fills `request` in. Returns the reason why FastCGI cannot carry the message, or NOT_ENDED. */
enum end_reason fastcgi_prepare_request(struct fastcgi_request *request, const struct dial *dial,
                                        struct request_message *message);
