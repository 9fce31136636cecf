/* Gives the request the target that the route's `rewrite` makes. It runs before the access step,
 * which checks the new path too. */
#include "http/parsed.h"
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    return template_copy(builder->config->rewrite, builder->arena);
}

static enum stage_result run(struct exchange *exchange, const void *template, void **state UNUSED)
{
    struct request_message *message = exchange_message(exchange);
    if (message->request.path.length == 0) /* OPTIONS * */
        return STAGE_NEXT;

    struct expansion target =
        template_expand(template, &(struct value_source){.request = &message->request});
    if (target.fault)
        return exchange_reject(exchange, REJECTED_AMBIGUOUS_PATH,
                               (struct http_fault){.rule = target.fault});
    if (target.text.length > HTTP_MAX_TARGET)
        return exchange_reject(
            exchange, REJECTED_TARGET_TOO_LONG,
            (struct http_fault){.rule = "the rewritten target is longer than 16 KiB"});
    message->head.target = target.text;
    return STAGE_NEXT;
}

const struct stage_kind rewrite_step = {
    .name = "rewrite",
    .compile = compile,
    .run = run,
};
