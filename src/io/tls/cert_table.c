#include "io/tls/cert_table.h"

#include <ctype.h>

#include "base/macros.h"

static void free_names(void *names)
{
    table_free(names);
}

bool cert_table_init(struct cert_table *table, struct arena *arena)
{
    *table = (struct cert_table){.arena = arena};
    return arena_adopt(arena, &table->by_name, free_names) != NULL;
}

struct slice name_to_lower_case(struct slice name, char *buffer)
{
    name.length -= name.length > 0 && name.data[name.length - 1] == '.';
    for (size_t i = 0; i < name.length; i++)
        buffer[i] = (char)tolower((unsigned char)name.data[i]);
    return (struct slice){buffer, name.length};
}

struct cert_set *cert_table_find(const struct cert_table *table, struct slice name)
{
    if (name.length == 0 || name.data[0] == '.')
        return NULL;
    struct cert_set *certs = table_get(&table->by_name, name);
    const char *dot = certs ? NULL : memchr(name.data, '.', name.length);
    return dot ? table_get(&table->by_name, slice_from(name, dot - name.data)) : certs;
}

struct name_visitor {
    struct cert_table *table;
    const struct credential *credential;
    bool is_valid;
};

/* The name's key in `by_name`. It is empty if memory ran out. */
static struct slice key_for(struct cert_table *table, struct slice written)
{
    written = slice_from(written, slice_starts_with(written, "*."));
    char *buffer = arena_take(table->arena, written.length);
    return buffer ? name_to_lower_case(written, buffer) : slice_of("");
}

static struct cert_set *covering_certs(const struct cert_table *table, struct slice key)
{
    struct cert_set *certs = table_get(&table->by_name, key);
    return certs ? certs : cert_table_find(table, key);
}

static void add_name(struct slice written, void *context)
{
    const struct name_visitor *visitor = context;
    struct cert_table *table = visitor->table;
    struct slice name = key_for(table, written);
    struct cert_set *certs = covering_certs(table, name);
    if (certs && certs->is_valid && !visitor->is_valid)
        return;
    certs = table_get(&table->by_name, name);
    if (!certs && (certs = arena_allocate(table->arena, 1, sizeof *certs)))
        table->arena->failed |= !table_put(&table->by_name, name, certs);
    if (!certs || certs->count == MAX_KEY_TYPES)
        return;
    ARRAY_EACH (each, *certs) {
        if (EVP_PKEY_get_base_id((*each)->key) == EVP_PKEY_get_base_id(visitor->credential->key))
            return;
    }
    certs->items[certs->count++] = visitor->credential;
    certs->is_valid = visitor->is_valid;
}

void cert_table_add(struct cert_table *table, const struct credential *credential, bool is_valid)
{
    const struct credential *kept = credential_keep(table->arena, credential);
    if (kept)
        credential_each_name(kept, add_name, &(struct name_visitor){table, kept, is_valid});
}

static void offer_as_default(struct slice written, void *context)
{
    struct cert_table *table = context;
    if (!table->default_certs)
        table->default_certs = covering_certs(table, key_for(table, written));
}

bool cert_table_set_default(struct cert_table *table, const struct credential *credential)
{
    credential_each_name(credential, offer_as_default, table);
    if (!table->default_certs) { /* the certificate has no name */
        const struct credential *kept = credential_keep(table->arena, credential);
        if (kept)
            add_name(slice_of(""), &(struct name_visitor){table, kept, true});
        offer_as_default(slice_of(""), table);
    }
    return table->default_certs != NULL;
}

struct certificate_search {
    struct cert_table *table;
    const struct credential *credential;
    bool is_found;
};

static void search_name(struct slice written, void *context)
{
    struct certificate_search *search = context;
    const struct cert_set *certs =
        table_get(&search->table->by_name, key_for(search->table, written));
    for (size_t i = 0; certs && i < certs->count; i++)
        search->is_found |= certs->items[i]->leaf == search->credential->leaf;
}

bool cert_table_presents(struct cert_table *table, const struct credential *credential)
{
    struct certificate_search search = {table, credential, false};
    search_name(slice_of(""), &search); /* a default certificate that has no name */
    credential_each_name(credential, search_name, &search);
    return search.is_found;
}
