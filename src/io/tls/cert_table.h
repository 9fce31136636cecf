/* A listener's certificates from files, by the names that they serve. One thread fills a table, and
 * then any thread may search it. */
#pragma once

#include "base/table.h"
#include "io/tls/credential.h"

#define MAX_KEY_TYPES 4

/* The certificates for one name, one of each type of key. */
struct cert_set {
    bool is_valid; /* by their dates, when they were added */
    size_t count;
    const struct credential *items[MAX_KEY_TYPES];
};

struct cert_table {
    struct arena *arena;            /* its `failed` tells whether memory ran out */
    struct table by_name;           /* a wildcard's key is its suffix, including the dot */
    struct cert_set *default_certs; /* for a client whose server name matches no certificate */
};

bool cert_table_init(struct cert_table *table, struct arena *arena);

/* Adds a copy of a certificate. If two certificates have the same name and key type, the first is
 * used. One that is not valid by its dates must come after those that are, and is used only for the
 * names that they do not cover. */
void cert_table_add(struct cert_table *table, const struct credential *credential, bool is_valid);

/* Call this once, after the last cert_table_add. The default certificates are those for this
 * credential's first name. Returns false if memory ran out. */
bool cert_table_set_default(struct cert_table *table, const struct credential *credential);

/* Whether any client can be given the certificate. Call this after cert_table_set_default. */
bool cert_table_presents(struct cert_table *table, const struct credential *credential);

/* `name` must be in lower case. A wildcard matches exactly one label. */
struct cert_set *cert_table_find(const struct cert_table *table, struct slice name);

/* Also drops a final dot. `buffer` must be as long as the name. */
struct slice name_to_lower_case(struct slice name, char *buffer);
