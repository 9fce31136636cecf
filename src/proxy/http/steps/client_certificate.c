/* A connection can outlast the trust in its client. Once client_crl or client_ca has changed, this
 * step verifies the client's certificate again, and answers 403 if it no longer passes. */
#include "io/tls/tls.h"
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    return builder->listener->tls.client_ca.path ? NO_SETTINGS : NULL;
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED,
                             void **state UNUSED)
{
    const struct session *session = exchange_session(exchange);
    const struct tls_server *server = exchange_route(exchange)->frontend->config->tls.server;
    if (tls_client_is_still_trusted(session->kind->info(session).conn->tls, server))
        return STAGE_NEXT;
    return exchange_refuse(exchange, REJECTED_DENIED,
                           "the client's certificate is no longer accepted");
}

const struct stage_kind client_certificate_step = {
    .name = "client_certificate",
    .compile = compile,
    .run = run,
    .needs_route = true,
};
