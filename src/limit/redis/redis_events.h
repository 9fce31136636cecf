/* Drives a hiredis connection from a loop, on that loop's thread. This replaces hiredis's own
 * adapter, with which an unsolicited reply fails an assertion and ends the process. */
#pragma once

#include <hiredis/async.h>

#include "io/loop.h"

/* `on_extra_reply` must free the context. False without memory. */
bool redis_attach(struct redisAsyncContext *context, struct loop *loop,
                  void (*on_extra_reply)(struct redisAsyncContext *context));

/* Whether unsolicited data is buffered. Every reply callback must check this, since the data may
 * have come in the same read as the reply. */
bool redis_has_extra_reply(const struct redisAsyncContext *context);
