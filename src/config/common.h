/* The types that all sections of a loaded configuration use. Any thread may read them. */
#pragma once

#include "base/address.h"
#include "base/macros.h"
#include "base/slice.h"
#include "http/head.h"

/* The first member of every section. */
struct section {
    const char *name;        /* of a listener, pool, backend or limit */
    const struct node *node; /* valid only while the file is being loaded */
    bool is_present;
};

/* A setting that names a pool, limit, cache or link table. `index` is the position of that section
 * in its array in struct config. */
struct reference {
    const char *name; /* NULL when not set */
    const struct node *node;
    size_t index;
};

struct address_config {
    const char *text; /* as written; NULL when not set */
    const char *host; /* a DNS name; NULL for a literal address */
    unsigned port;    /* set only with `host` */
    struct address address;
    const struct node *node;
};

static inline unsigned address_config_port(const struct address_config *config)
{
    return config->host ? config->port : address_port(&config->address);
}

#define SERVICE_PREFIX "srv:"

static inline bool address_config_is_service(const struct address_config *address)
{
    return address->host && slice_starts_with(slice_of(address->host), SERVICE_PREFIX);
}

struct status_range {
    unsigned first;
    unsigned last;
};

typedef ARRAY_OF(struct status_range) status_list;
typedef ARRAY_OF(struct http_field) header_list;
typedef ARRAY_OF(struct reference) reference_list;
