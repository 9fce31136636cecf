/* What the ACME client is asked to do. Any thread may read these. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"

/* Each type is a bit, so that an unsigned can hold a set of them. */
enum acme_challenge_type {
    ACME_NO_CHALLENGE = 0,
    ACME_TLS_ALPN_01 = 1,
    ACME_HTTP_01 = 2,
};

#define ACME_ALL_CHALLENGES (ACME_TLS_ALPN_01 | ACME_HTTP_01)

/* The name that the protocol gives to a type. */
static inline const char *acme_challenge_name(enum acme_challenge_type type)
{
    return type == ACME_HTTP_01 ? "http-01" : type == ACME_TLS_ALPN_01 ? "tls-alpn-01" : "none";
}

/* The names of one certificate, and where to get and keep it. */
struct acme_site {
    const char *id; /* the names in order, between commas */
    const char *directory;
    const char *pool;  /* the URL pool of `directory` */
    const char *email; /* or NULL */
    const char *dir;
    unsigned challenges; /* the set of the types that the listeners can answer */
    enum acme_challenge_type first_challenge;
    uint64_t settings; /* a hash of the settings whose change may cure a failure */
};

/* The sites of one configuration. They share the authority and the folder. */
struct acme_sites {
    struct acme_site *items;
    size_t count;
    struct arena arena; /* holds this struct too */
};

struct config;

/* Copies what it needs from a configuration that uses ACME. Listeners with the same names share a
 * site. Returns NULL when memory runs out. */
struct acme_sites *acme_sites_of(const struct config *config);

/* Accepts NULL. */
void acme_sites_free(struct acme_sites *sites);

/* Returns NULL if there is no such site. */
const struct acme_site *acme_sites_find(const struct acme_sites *sites, const char *id);

/* What a stored certificate and the names of the files know the site's authority by. */
uint64_t acme_authority_of(const struct acme_site *site);

/* Whether two sites have one certificate, from one authority, in one folder. `b` may be NULL. */
bool acme_sites_share_files(const struct acme_site *a, const struct acme_site *b);
