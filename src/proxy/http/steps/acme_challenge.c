/* Answers the certificate authority's HTTP-01 challenges. */
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder UNUSED)
{
    return NULL;
}

const struct stage_kind acme_challenge_step = {
    .name = "acme_challenge",
    .compile = compile,
};
