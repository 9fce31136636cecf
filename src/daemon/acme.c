#include "daemon/acme.h"

#include <errno.h>
#include <stdlib.h>

#include "acme/client.h"
#include "acme/site_state.h"
#include "daemon/daemon.h"

#define HAND_OVER_TIMEOUT (2 * SECOND)

struct daemon_acme {
    struct acme_client *client;
    struct acme_sites *next_sites;    /* from the last file that was prepared; NULL for none */
    const struct config *next_config; /* that file, until it is committed */
};

static struct daemon_acme *start_client(struct daemon *daemon, struct text *errors)
{
    struct daemon_acme *acme = calloc(1, sizeof *acme);
    if (acme && (acme->client = acme_client_start(&daemon->workers.items[0].context.upstream)))
        return acme;
    text_printf(errors, "cannot start the thread for ACME: %s; raise the limits\n",
                strerror(errno));
    free(acme);
    return NULL;
}

static bool has_site(const struct generation *generation, const char *id)
{
    if (!generation)
        return false;
    ARRAY_EACH (listener, generation->config->listeners) {
        if (listener->tls.acme_id && strcmp(listener->tls.acme_id, id) == 0)
            return true;
    }
    return false;
}

/* A new site's stored certificate is installed now, so that the listeners never lack it. That does
 * no harm if the change is abandoned. The other sites belong to the client's thread. */
bool daemon_acme_prepare(struct daemon *daemon, struct generation *next, struct text *errors)
{
    const struct config *config = next->config;
    if (!daemon->acme && !config->acme.is_used)
        return true;
    if (!daemon->acme && !(daemon->acme = start_client(daemon, errors)))
        return false;
    struct daemon_acme *acme = daemon->acme;
    acme_sites_free(acme->next_sites);
    acme->next_sites = config->acme.is_used ? acme_sites_of(config) : NULL;
    acme->next_config = config;
    if (!acme->next_sites)
        return !config->acme.is_used;
    task_unlock(&daemon->tasks);
    ARRAY_EACH (site, *acme->next_sites) {
        if (!has_site(daemon->runtime.current, site->id))
            acme_site_preload(site);
    }
    task_lock(&daemon->tasks);
    return true;
}

/* A new DNS answer also makes a generation, from the file that is already in use. */
void daemon_acme_commit(struct daemon *daemon)
{
    struct daemon_acme *acme = daemon->acme;
    if (!acme || acme->next_config != daemon->runtime.current->config)
        return;
    acme_client_set_sites(acme->client, acme->next_sites);
    acme->next_sites = NULL;
    acme->next_config = NULL;
    daemon_acme_start(daemon);
}

void daemon_acme_start(struct daemon *daemon)
{
    if (daemon->acme && daemon->phase == PHASE_READY)
        acme_client_set_paused(daemon->acme->client, false);
}

void daemon_acme_hand_over(struct daemon *daemon)
{
    bool is_ordering = daemon->acme && !acme_client_is_idle(daemon->acme->client);
    daemon_acme_stop(daemon);
    if (is_ordering)
        log_info("acme: setting the order aside for the new process");
    nanos deadline = clock_now() + HAND_OVER_TIMEOUT;
    while (daemon->acme && !acme_client_is_idle(daemon->acme->client) && clock_now() < deadline)
        task_yield(&daemon->tasks);
}

void daemon_acme_stop(struct daemon *daemon)
{
    if (daemon->acme)
        acme_client_set_paused(daemon->acme->client, true);
}

void daemon_acme_finish(struct daemon *daemon)
{
    if (!daemon->acme)
        return;
    acme_client_stop(daemon->acme->client);
    acme_sites_free(daemon->acme->next_sites);
    free(daemon->acme);
    daemon->acme = NULL;
}
