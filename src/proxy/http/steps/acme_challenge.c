/* Answers the certificate authority's HTTP-01 challenges (RFC 8555, 8.3). A request for a token
 * that is not pending goes its usual way, since another ACME client may be behind this proxy. */
#include "acme/challenges.h"
#include "proxy/http/local_response.h"
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    bool is_plain = !builder->listener->tls.section.is_present;
    return is_plain && builder->generation->config->acme.is_used ? NO_SETTINGS : NULL;
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED,
                             void **state UNUSED)
{
    const struct request *request = exchange_request(exchange);
    if (!slice_starts_with(request->path, ACME_CHALLENGE_PATH) ||
        !(slice_is(request->head->method, "GET") || slice_is(request->head->method, "HEAD")))
        return STAGE_NEXT;
    struct slice token = slice_from(request->path, strlen(ACME_CHALLENGE_PATH));
    struct slice body = acme_challenge_body(token, exchange_arena(exchange));
    if (body.length == 0)
        return STAGE_NEXT;
    struct local_response response = {.status = 200, .body = body};
    local_response_add(&response, slice_of("Cache-Control"), slice_of("no-store"));
    return local_response_send(&response, exchange);
}

const struct stage_kind acme_challenge_step = {
    .name = "acme_challenge",
    .compile = compile,
    .run = run,
};
