#include "acme/site.h"

#include "base/hash.h"
#include "config/config.h"

static bool has_port(const struct listener_config *listener, unsigned port)
{
    ARRAY_EACH (bind, listener->bind) {
        if (address_config_port(bind) == port)
            return true;
    }
    return false;
}

/* The authority connects to port 443 or 80. Any listener may get those connections, since a router
 * or a container may forward them, so the ports only say which challenge to try first. */
static void choose_challenges(const struct config *config, struct acme_site *site)
{
    unsigned on_usual_port = 0;
    ARRAY_EACH (listener, config->listeners) {
        enum acme_challenge_type type = listener->tls.section.is_present ? ACME_TLS_ALPN_01
                                        : listener->mode == MODE_HTTP    ? ACME_HTTP_01
                                                                         : ACME_NO_CHALLENGE;
        site->challenges |= type;
        on_usual_port |= has_port(listener, type == ACME_HTTP_01 ? 80 : 443) ? type : 0;
    }
    site->first_challenge = on_usual_port == ACME_HTTP_01 ? ACME_HTTP_01 : ACME_TLS_ALPN_01;
    site->settings = hash_pair(site->challenges, on_usual_port);
}

/* Returns a site that lacks only its names. */
static struct acme_site common_settings(const struct config *config, struct arena *arena)
{
    const struct acme_config *acme = &config->acme;
    struct acme_site site = {
        .directory = arena_copy(arena, slice_of(acme->directory.text)),
        .pool = arena_copy(arena, slice_of(acme->directory.pool)),
        .email = acme->email ? arena_copy(arena, slice_of(acme->email)) : NULL,
        .dir = arena_copy(arena, slice_of(acme->dir)),
    };
    choose_challenges(config, &site);
    site.settings = hash_seeded(slice_of(acme->email ? acme->email : ""), site.settings);
    site.settings = hash_seeded(acme->ca.content, site.settings);
    return site;
}

struct acme_sites *acme_sites_of(const struct config *config)
{
    struct arena arena = {0};
    struct acme_site common = common_settings(config, &arena);
    struct acme_sites *sites = arena_allocate(&arena, 1, sizeof *sites);
    if (sites && ARENA_ARRAY(&arena, *sites, config->listeners.count)) {
        ARRAY_EACH (listener, config->listeners) {
            const char *id = listener->tls.acme_id;
            if (id && !acme_sites_find(sites, id) && (common.id = arena_copy(&arena, slice_of(id))))
                sites->items[sites->count++] = common;
        }
    }
    if (!sites || arena.failed) {
        arena_free(&arena);
        return NULL;
    }
    sites->arena = arena;
    return sites;
}

void acme_sites_free(struct acme_sites *sites)
{
    struct arena arena = sites ? sites->arena : (struct arena){0};
    arena_free(&arena);
}

const struct acme_site *acme_sites_find(const struct acme_sites *sites, const char *id)
{
    ARRAY_EACH (site, *sites) {
        if (strcmp(site->id, id) == 0)
            return site;
    }
    return NULL;
}

uint64_t acme_authority_of(const struct acme_site *site)
{
    return hash_bytes(slice_of(site->directory));
}

bool acme_sites_share_files(const struct acme_site *a, const struct acme_site *b)
{
    return b && strcmp(a->id, b->id) == 0 && strcmp(a->directory, b->directory) == 0 &&
           strcmp(a->dir, b->dir) == 0;
}
