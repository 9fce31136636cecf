/* What the buffering of requests and of responses have in common. For the client's worker. */
#pragma once

#include "buffer/spool.h"
#include "proxy/http/stage.h"

enum spool_use {
    SPOOL_FOR_REQUEST,
    SPOOL_FOR_RESPONSE
};

/* Returns a spool that wakes the exchange, or NULL when memory runs out. */
struct spool *exchange_spool_create(struct exchange *exchange, enum spool_use use);

/* Logs an error of a spool, unless one for the same use has been logged lately. */
void exchange_spool_warn(struct exchange *exchange, enum spool_use use, int error);
