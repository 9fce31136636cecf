/* A reference count for use within one thread, where atomics would cost too much. */
#pragma once

struct refcount {
    unsigned count;
    void (*on_unused)(struct refcount *refs);
};

static inline struct refcount *refcount_retain(struct refcount *refs)
{
    refs->count++;
    return refs;
}

static inline void refcount_release(struct refcount *refs)
{
    if (--refs->count == 0)
        refs->on_unused(refs);
}
