#include "io/bell.h"

static void hear(struct mail *mail)
{
    struct bell *bell = CONTAINER_OF(mail, struct bell, mail);
    atomic_exchange(&bell->is_ringing, false); /* acquires what silenced ringers wrote */
    bell->on_ring(bell);
}

void bell_init(struct bell *bell, struct loop *loop, void (*on_ring)(struct bell *bell))
{
    *bell = (struct bell){.mail.deliver = hear, .loop = loop, .on_ring = on_ring};
}

void bell_ring(struct bell *bell)
{
    if (!atomic_exchange(&bell->is_ringing, true))
        loop_post(bell->loop, &bell->mail);
}

void bell_silence(struct bell *bell)
{
    if (atomic_exchange(&bell->is_ringing, false))
        loop_recall(bell->loop, &bell->mail);
}

void peal_add(struct peal *peal, struct bell *bell)
{
    bell->next_in_peal = peal->first;
    peal->first = bell;
}

void peal_ring(const struct peal *peal)
{
    for (struct bell *bell = peal->first; bell; bell = bell->next_in_peal)
        bell_ring(bell);
}
