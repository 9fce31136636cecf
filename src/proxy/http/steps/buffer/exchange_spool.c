#include "proxy/http/steps/buffer/exchange_spool.h"

/* An upload fails without space, and a response is only slowed down. So responses stop at half. */
#define RESPONSE_DISK_DIVISOR 2

struct spool *exchange_spool_create(struct exchange *exchange, enum spool_use use)
{
    struct worker_context *worker = exchange_worker(exchange);
    return spool_create((struct spool_options){
        .loop = worker_loop(worker),
        .on_ready = exchange_wake,
        .owner = exchange,
        .descriptors = worker->upstream.descriptors,
        .disk_divisor = use == SPOOL_FOR_RESPONSE ? RESPONSE_DISK_DIVISOR : 1,
        .is_read_once = use == SPOOL_FOR_RESPONSE,
    });
}

void exchange_spool_warn(struct exchange *exchange, enum spool_use use, int error)
{
    static _Atomic nanos quiet_until[2];
    if (!warning_is_due(&quiet_until[use], worker_now(exchange_worker(exchange))))
        return;
    struct text cause = {0};
    spool_describe_error(error, &cause);
    log_warning("listener %s: cannot buffer a %s: %s",
                exchange_session(exchange)->listener->record.name,
                use == SPOOL_FOR_REQUEST ? "request" : "response", text_string(&cause));
    text_free(&cause);
}
