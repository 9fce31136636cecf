/* Answers with the fixed status and text of the route's `respond`. */
#include "proxy/http/local_response.h"
#include "proxy/http/pipeline.h"

struct fixed_response {
    unsigned status;
    struct slice text;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct respond_config *config = &builder->config->respond;
    struct fixed_response *response =
        config->section.is_present ? arena_take(builder->arena, sizeof *response) : NULL;
    if (response)
        *response = (struct fixed_response){
            config->status, ARENA_JOIN(builder->arena, slice_of(config->body ? config->body : ""))};
    return response;
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct fixed_response *response = config;
    return local_response_text(exchange, response->status, response->text);
}

const struct stage_kind respond_handler = {
    .name = "respond",
    .compile = compile,
    .run = run,
};
