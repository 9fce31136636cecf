#include "io/wakeup.h"

static void deliver_wakeup(struct loop_message *message)
{
    struct wakeup *wakeup = CONTAINER_OF(message, struct wakeup, message);
    atomic_exchange(&wakeup->is_pending, false); /* also acquires the writes of merged senders */
    wakeup->on_wakeup(wakeup);
}

void wakeup_init(struct wakeup *wakeup, struct loop *loop, void (*on_wakeup)(struct wakeup *wakeup))
{
    *wakeup =
        (struct wakeup){.message.deliver = deliver_wakeup, .loop = loop, .on_wakeup = on_wakeup};
}

void wakeup_send(struct wakeup *wakeup)
{
    if (!atomic_exchange(&wakeup->is_pending, true))
        loop_post(wakeup->loop, &wakeup->message);
}

void wakeup_cancel(struct wakeup *wakeup)
{
    if (atomic_exchange(&wakeup->is_pending, false))
        loop_cancel(wakeup->loop, &wakeup->message);
}

void wakeup_group_add(struct wakeup_group *group, struct wakeup *wakeup)
{
    wakeup->next_in_group = group->first;
    group->first = wakeup;
}

void wakeup_group_send(const struct wakeup_group *group)
{
    for (struct wakeup *wakeup = group->first; wakeup; wakeup = wakeup->next_in_group)
        wakeup_send(wakeup);
}
