/* Answers with the status and the text of the route's `respond`. */
#include "proxy/http/local_response.h"
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    const struct respond_config *config = &builder->config->respond;
    struct respond_config *copy =
        config->section.is_present ? arena_take(builder->arena, sizeof *copy) : NULL;
    if (copy)
        *copy = (struct respond_config){
            .status = config->status,
            .body = template_copy(config->body, builder->arena),
            .content_type = builder_copy_string(builder, config->content_type),
        };
    return copy;
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct respond_config *respond = config;
    struct local_response response = {respond->status, respond->content_type, .body = SLICE("")};
    if (respond->body) {
        struct value_source source = {.request = exchange_request(exchange)};
        response.body = template_expand(respond->body, &source).text;
        /* The values are escaped for the stated type, so a browser must not guess another. */
        if (!template_is_literal(respond->body))
            local_response_add(&response, slice_of("X-Content-Type-Options"), slice_of("nosniff"));
    }
    return local_response_send(&response, exchange);
}

const struct stage_kind respond_handler = {
    .name = "respond",
    .compile = compile,
    .run = run,
};
