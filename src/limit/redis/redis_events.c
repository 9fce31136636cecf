#include "limit/redis/redis_events.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/macros.h"

struct redis_events {
    struct redisAsyncContext *context;
    void (*on_extra_reply)(struct redisAsyncContext *context);
    struct event readable;
    struct event writable;
};

static bool awaits_reply(const struct redisAsyncContext *context)
{
    return context->replies.head != NULL;
}

bool redis_has_extra_reply(const struct redisAsyncContext *context)
{
    return !awaits_reply(context) && context->c.reader->pos < context->c.reader->len;
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *argument)
{
    struct redis_events *events = argument;
    char byte;
    ssize_t unasked = awaits_reply(events->context) ? 0 : recv(fd, &byte, 1, MSG_PEEK);
    if (unasked > 0)
        events->on_extra_reply(events->context);
    else if (unasked == 0 || errno != EAGAIN)
        redisAsyncHandleRead(events->context);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *argument)
{
    redisAsyncHandleWrite(((struct redis_events *)argument)->context);
}

/* If an event cannot be added, the call that needs it times out. */
static void want_read(void *events)
{
    event_add(&((struct redis_events *)events)->readable, NULL);
}

static void want_no_read(void *events)
{
    event_del(&((struct redis_events *)events)->readable);
}

static void want_write(void *events)
{
    event_add(&((struct redis_events *)events)->writable, NULL);
}

static void want_no_write(void *events)
{
    event_del(&((struct redis_events *)events)->writable);
}

static void clean_up(void *events)
{
    want_no_read(events);
    want_no_write(events);
    free(events);
}

bool redis_attach(struct redisAsyncContext *context, struct loop *loop,
                  void (*on_extra_reply)(struct redisAsyncContext *context))
{
    struct redis_events *events = malloc(sizeof *events);
    if (!events)
        return false;
    events->context = context;
    events->on_extra_reply = on_extra_reply;
    int fd = context->c.fd;
    event_assign(&events->readable, loop->base, fd, EV_READ | EV_PERSIST, on_readable, events);
    event_assign(&events->writable, loop->base, fd, EV_WRITE | EV_PERSIST, on_writable, events);
    context->ev.data = events;
    context->ev.addRead = want_read;
    context->ev.delRead = want_no_read;
    context->ev.addWrite = want_write;
    context->ev.delWrite = want_no_write;
    context->ev.cleanup = clean_up;
    return true;
}
