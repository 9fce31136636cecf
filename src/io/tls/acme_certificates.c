#include "io/tls/acme_certificates.h"

#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "io/tls/context.h"

#define MAX_ERROR_LENGTH 1000

struct entry {
    struct entry *next;
    struct credential credential; /* `leaf` is NULL until one is installed */
    time_t next_try;
    struct text error;
    char id[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries; /* about one for each listener */

static struct entry *find(const char *id)
{
    struct entry *entry = entries;
    while (entry && strcmp(entry->id, id) != 0)
        entry = entry->next;
    return entry;
}

static struct entry *find_or_add(const char *id)
{
    struct entry *entry = find(id);
    size_t size = strlen(id) + 1;
    if (!entry && (entry = calloc(1, sizeof *entry + size))) {
        memcpy(entry->id, id, size);
        entry->next = entries;
        entries = entry;
    }
    return entry;
}

const char *acme_certificate_install(const char *id, const struct credential *credential)
{
    const char *reason = tls_try_credential(credential, NULL);
    struct credential copy;
    if (reason || !credential_copy(&copy, credential))
        return reason ? reason : "out of memory";
    pthread_mutex_lock(&lock);
    struct entry *entry = find_or_add(id);
    struct credential unused = entry ? entry->credential : copy;
    if (entry)
        entry->credential = copy;
    pthread_mutex_unlock(&lock);
    credential_finish(&unused);
    return entry ? NULL : "out of memory";
}

void acme_certificate_report(const char *id, const char *error, time_t next_try)
{
    pthread_mutex_lock(&lock);
    struct entry *entry = find_or_add(id);
    if (entry) {
        entry->next_try = next_try;
        text_free(&entry->error);
        if (error)
            text_add_printable(&entry->error,
                               (struct slice){error, strnlen(error, MAX_ERROR_LENGTH)});
    }
    pthread_mutex_unlock(&lock);
}

struct acme_certificate_status acme_certificate_status(const char *id, struct arena *arena)
{
    struct acme_certificate_status status = {.error = ""};
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(id);
    if (entry) {
        status.next_try = entry->next_try;
        status.error = ARENA_JOIN(arena, text_slice(&entry->error)).data;
    }
    if (entry && entry->credential.leaf) {
        status.valid_from = credential_valid_from(&entry->credential);
        status.expires_at = credential_valid_until(&entry->credential);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

bool acme_id_has_name(const char *id, struct slice name)
{
    for (struct slice rest = slice_of(id); rest.length > 0;) {
        if (slice_equal_any_case(slice_split(&rest, ','), name))
            return true;
    }
    return false;
}

static bool covers(const struct entry *entry, struct slice name)
{
    return entry->credential.leaf && name.length > 0 &&
           X509_check_host(entry->credential.leaf, name.data, name.length, 0, NULL) == 1;
}

/* The site's own certificate serves until it expires. Of several stand-ins, the one that expires
 * last is used. */
static const struct entry *serving(const char *id, struct slice name)
{
    const struct entry *best = find(id);
    if (best && covers(best, name) && credential_valid_until(&best->credential) > time(NULL))
        return best;
    best = NULL;
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        if (covers(entry, name) && (!best || credential_valid_until(&entry->credential) >
                                                 credential_valid_until(&best->credential)))
            best = entry;
    }
    return best;
}

bool acme_certificate_find(const char *id, struct slice name, struct credential *copy)
{
    pthread_mutex_lock(&lock);
    const struct entry *entry = serving(id, name);
    for (struct slice rest = slice_of(id); !entry && name.length == 0 && rest.length > 0;)
        entry = serving(id, slice_split(&rest, ','));
    bool is_found = entry && credential_copy(copy, &entry->credential);
    pthread_mutex_unlock(&lock);
    return is_found;
}

static bool is_needed_for(const struct entry *entry, const char *id)
{
    bool is_needed = strcmp(entry->id, id) == 0;
    for (struct slice rest = slice_of(id); !is_needed && rest.length > 0;)
        is_needed = serving(id, slice_split(&rest, ',')) == entry;
    return is_needed;
}

void acme_certificates_keep_only(const char *const *ids, size_t count)
{
    pthread_mutex_lock(&lock);
    for (struct entry **link = &entries; *link;) {
        struct entry *entry = *link;
        bool is_needed = false;
        for (size_t i = 0; i < count && !is_needed; i++)
            is_needed = is_needed_for(entry, ids[i]);
        if (is_needed) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        credential_finish(&entry->credential);
        text_free(&entry->error);
        free(entry);
    }
    pthread_mutex_unlock(&lock);
}
