/* Answers with a redirect: to a given URL, to the same path under another scheme or host, or to a
 * backend that is picked from a pool. */
#include "http/url.h"
#include "proxy/http/handlers/forward.h"
#include "proxy/http/local_response.h"
#include "proxy/http/pipeline.h"

struct redirect {
    unsigned status;
    const struct template *url; /* each of these four is NULL unless it is set */
    const char *scheme;
    const struct template *host;
    struct upstream_target *target;
};

static const void *compile(struct pipeline_builder *builder)
{
    const struct redirect_config *config = &builder->config->redirect;
    struct redirect *redirect =
        config->section.is_present ? arena_take(builder->arena, sizeof *redirect) : NULL;
    if (redirect)
        *redirect = (struct redirect){
            .status = config->status,
            .url = template_copy(config->url, builder->arena),
            .scheme = builder_copy_string(builder, config->scheme),
            .host = template_copy(config->host, builder->arena),
            .target = config->pool.name ? builder_pool_target(builder, &config->pool) : NULL,
        };
    return redirect;
}

static struct slice scheme_for(const struct redirect *redirect, const struct request *request)
{
    return redirect->scheme ? slice_of(redirect->scheme) : request->scheme;
}

static enum stage_result redirect_to_host(struct exchange *exchange,
                                          const struct redirect *redirect, struct slice host)
{
    const struct request_message *message = exchange_message(exchange);
    if (http_host_name(host).length == 0)
        return exchange_reject(
            exchange, REJECTED_BAD_REQUEST,
            (struct http_fault){"it is empty, and the redirect needs it", SLICE("Host")});
    struct slice target = message->request.path.length > 0 ? message->head.target : slice_of("/");
    return local_response_redirect(exchange, redirect->status,
                                   ARENA_JOIN(exchange_arena(exchange),
                                              scheme_for(redirect, &message->request), SLICE("://"),
                                              host, target));
}

static enum stage_result redirect_to_backend(struct exchange *exchange,
                                             const struct redirect *redirect, void **state)
{
    struct upstream_request *upstream = *state;
    if (!upstream) {
        upstream = *state = forward_create(exchange, redirect->target);
        if (!upstream)
            return exchange_end(exchange, REJECTED_RESOURCES);
        upstream->only_picks = true;
        upstream_request_start(upstream);
    }
    upstream_request_advance(upstream);
    if (upstream->end_reason != NOT_ENDED)
        return exchange_end(exchange, upstream->end_reason);
    const struct endpoint *endpoint = upstream_request_endpoint(upstream);
    if (!endpoint)
        return STAGE_WAIT;

    /* A backend that came from DNS is named HOST@ADDRESS. */
    struct slice name = slice_of(endpoint->backend->record.name);
    return redirect_to_host(exchange, redirect, slice_split(&name, '@'));
}

static enum stage_result redirect_as_written(struct exchange *exchange,
                                             const struct redirect *redirect)
{
    struct value_source source = {.request = exchange_request(exchange)};
    struct expansion place =
        template_expand(redirect->url ? redirect->url : redirect->host, &source);
    if (exchange_arena(exchange)->failed)
        return exchange_end(exchange, REJECTED_RESOURCES);
    if (place.fault)
        return exchange_reject(exchange, REJECTED_BAD_REQUEST,
                               (struct http_fault){.rule = place.fault});
    return redirect->url ? local_response_redirect(exchange, redirect->status, place.text)
                         : redirect_to_host(exchange, redirect, place.text);
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const struct redirect *redirect = config;
    const struct request *request = exchange_request(exchange);
    if (redirect->url || redirect->host)
        return redirect_as_written(exchange, redirect);
    if (redirect->target)
        return redirect_to_backend(exchange, redirect, state);

    /* If the scheme changes, the port is dropped, since it belongs to the old scheme. */
    struct slice host = http_head_value(request->head, "Host");
    bool keeps_scheme = slice_equal(scheme_for(redirect, request), request->scheme);
    return redirect_to_host(exchange, redirect, keeps_scheme ? host : http_host_name(host));
}

const struct stage_kind redirect_handler = {
    .name = "redirect",
    .compile = compile,
    .run = run,
    .finish = forward_finish,
};
