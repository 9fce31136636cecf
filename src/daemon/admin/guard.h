/* Has a request to admin.http checked by the authenticator that admin.auth names. A check needs a
 * worker's context, so it runs on a worker while the control thread goes on. For the control
 * thread. */
#pragma once

#include "base/address.h"
#include "daemon/admin/answer.h"

struct admin_check;

/* The context is the daemon, here and below. */
bool admin_is_guarded(void *context);

/* `request` holds a whole head. Later `on_done` is called, with a verdict that is valid until the
 * check is released. Returns NULL when memory runs out. */
struct admin_check *
admin_check_start(void *context, struct slice request, const struct peers *peers,
                  void (*on_done)(void *owner, const struct admin_verdict *verdict), void *owner);

/* Cancels the check unless it is done. The workers must still be running. */
void admin_check_release(struct admin_check *check);
