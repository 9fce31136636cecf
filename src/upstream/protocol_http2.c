/* HTTP/2 to a backend: each attempt is a stream on a connection that requests share. */
#include <errno.h>

#include "upstream/h2_upstream.h"
#include "upstream/protocol.h"

static struct h2_stream *stream_of(const struct attempt *attempt)
{
    return CONTAINER_OF(attempt->channel, struct h2_stream, channel);
}

static bool open_attempt(struct attempt *attempt, struct dial *dial, struct idle_pool *idle_pool,
                         enum reuse reuse UNUSED)
{
    struct h2_stream *stream = idle_pool ? h2_upstream_open_stream(idle_pool, dial) : NULL;
    if (stream) {
        attempt->channel = &stream->channel;
        dial_set_awaiting_shared(dial);
    } else if (idle_pool && errno == EDQUOT) {
        dial_retry(dial, REJECTED_RESOURCES);
    } else {
        dial_fail(dial, idle_pool ? errno : ENOMEM, NULL);
    }
    return true;
}

static void close_attempt(struct attempt *attempt, struct dial *dial,
                          const struct keep_alive *keep UNUSED)
{
    h2_upstream_close_stream(stream_of(attempt), dial);
}

static const char *get_tls_failure(const struct attempt *attempt)
{
    return h2_upstream_tls_failure(stream_of(attempt));
}

static int connect_result(const struct attempt *attempt)
{
    int error = h2_upstream_connect_result(stream_of(attempt));
    return error == 0 && !h2_upstream_has_capacity(stream_of(attempt)) ? EBUSY : error;
}

static bool excuses_backend(const struct attempt *attempt)
{
    return h2_stream_failure_is_callers(stream_of(attempt));
}

static void on_silence(const struct attempt *attempt)
{
    h2_upstream_retire_if_silent(stream_of(attempt), attempt->sent_at);
}

const struct upstream_protocol upstream_http2 = {
    .can_refuse_requests = true,
    .open = open_attempt,
    .close = close_attempt,
    .tls_failure = get_tls_failure,
    .connect_result = connect_result,
    .excuses_backend = excuses_backend,
    .on_silence = on_silence,
};
