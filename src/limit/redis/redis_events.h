/* Drives a hiredis connection from a loop. It stands in for the library's own adapter, under which
 * a reply that nothing asked for fails an assertion and ends the process. */
#pragma once

#include <hiredis/async.h>

#include "io/loop.h"

/* `on_extra_reply` must free the context. False without memory. */
bool redis_attach(struct redisAsyncContext *context, struct loop *loop,
                  void (*on_extra_reply)(struct redisAsyncContext *context));

/* For every reply's callback to ask, since more may have come in the same read. */
bool redis_has_extra_reply(const struct redisAsyncContext *context);
