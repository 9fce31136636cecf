/* Stands in for every type of `auth`. An offline proxy hashes no password, fetches no key and asks
 * no service, so whatever credentials a request has count as valid. */
#include "auth/authenticators.h"
#include "auth/forward/messages.h"
#include "cli/model/offline_proxy_state.h"

static void start(struct auth_check *check)
{
    struct offline_proxy *proxy =
        CONTAINER_OF(check->worker, struct offline_proxy, worker.upstream);
    const struct auth_config *config = check->authenticator->config;
    const struct auth_kind *real = auth_kind_of(config);
    const struct request *request = &check->message->request;
    struct offline_outcome *outcome = &proxy->outcome;
    if (outcome->auth_count < LENGTH_OF(outcome->auth))
        outcome->auth[outcome->auth_count++] = config;

    struct slice user = proxy->request->user.length > 0 ? proxy->request->user : slice_of("USER");
    bool lacks_credentials = real->has_credentials && !real->has_credentials(config, request);
    if (lacks_credentials ? !proxy->request->is_signed_in
                          : config->type == AUTH_FORWARD && forward_auth_path_is_ambiguous(request))
        real->start(check);
    else
        auth_check_pass(check, &(struct identity){.user = user, .cache_key = user});
}

void offline_proxy_replace_auth(struct offline_proxy *proxy)
{
    static const struct auth_kind stand_in = {.start = start};
    ARRAY_EACH (authenticator, offline_proxy_generation(proxy)->authenticators)
        authenticator->kind = &stand_in;
}
