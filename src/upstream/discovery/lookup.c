/* This file walks the search list itself. The search of c-ares differs between versions, and runs
 * separately for each family, so it can find two different hosts. The search here follows glibc's,
 * except that it ends when the full name that gave the last answer fails: a fault must not move
 * traffic to a host of the same name in another domain. */
#include "upstream/discovery/lookup.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <limits.h>

#include "upstream/discovery/hosts.h"
#include "upstream/discovery/name_update.h"
#include "upstream/discovery/reply.h"
#include "upstream/discovery/system_file.h"

#define HOSTS_FILE_TTL 5

static void query_next(struct dns_name *name);

static bool is_failure(int status)
{
    return status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND;
}

static bool has_ipv6(const record_list *records)
{
    return records->count > 0 && !ip_is_v4(&records->items[records->count - 1].ip);
}

static bool is_at_source(const struct dns_name *name)
{
    return name->records.count > 0 && strcmp(name->lookup.search.full_name, name->source) == 0;
}

/* Many DNS servers never answer for IPv6, so a failed AAAA query counts only for a name that has
 * IPv6 addresses. */
static int failure_of_queries(const struct dns_name *name)
{
    const struct lookup *lookup = &name->lookup;
    if (is_failure(lookup->status))
        return lookup->status;
    return is_failure(lookup->ipv6_status) && has_ipv6(&name->records) ? lookup->ipv6_status : 0;
}

static void end_lookup(struct dns_name *name)
{
    records_free(&name->lookup.found);
    name->discovery->lookups--;
}

static void finish_lookup(struct dns_name *name, const char *source)
{
    const struct lookup *lookup = &name->lookup;
    name->is_ambiguous = false;
    if (lookup->found.count > 0)
        dns_name_set_answer(name, source, failure_of_queries(name) != 0);
    else if (lookup->failure != 0 && !lookup->source_is_gone)
        dns_name_set_failure(name, ares_strerror(lookup->failure));
    else
        dns_name_set_missing(name,
                             ares_strerror(lookup->has_no_data ? ARES_ENODATA : ARES_ENOTFOUND));
    name->is_settled = true;
    end_lookup(name);
}

static void fail_lookup(struct dns_name *name, int status)
{
    records_free(&name->lookup.found);
    name->lookup.failure = status;
    name->lookup.source_is_gone = false;
    finish_lookup(name, "");
}

/* If the query for one family failed, keeps that family's old addresses. False without memory. */
static bool keep_failed_family(struct dns_name *name)
{
    struct lookup *lookup = &name->lookup;
    if (name->source[0] != '\0' && !is_at_source(name))
        return true;
    ARRAY_EACH (record, name->records) {
        if (!record->target &&
            is_failure(ip_is_v4(&record->ip) ? lookup->status : lookup->ipv6_status) &&
            !records_add(&lookup->found, *record))
            return false;
    }
    return true;
}

/* Called when every query for the current full name has ended. */
static void handle_replies(struct dns_name *name)
{
    struct lookup *lookup = &name->lookup;
    int failure = failure_of_queries(name);
    if (lookup->status == ARES_EDESTRUCTION || lookup->ipv6_status == ARES_EDESTRUCTION) {
        end_lookup(name);
    } else if (lookup->status == ARES_ENOMEM || lookup->ipv6_status == ARES_ENOMEM ||
               (lookup->found.count > 0 && !keep_failed_family(name))) {
        fail_lookup(name, ARES_ENOMEM);
    } else if (lookup->found.count > 0) {
        finish_lookup(name, lookup->search.full_name);
    } else if (failure == 0) {
        lookup->source_is_gone |= is_at_source(name);
        lookup->has_no_data |= lookup->status == ARES_ENODATA;
        query_next(name);
    } else if (is_at_source(name)) {
        fail_lookup(name, failure);
    } else {
        lookup->failure = lookup->failure != 0 ? lookup->failure : failure;
        lookup->skips_domains |= failure == ARES_ETIMEOUT && lookup->search.has_domain;
        query_next(name);
    }
}

static void on_reply(struct dns_name *name, const struct dns_reply *reply)
{
    struct lookup *lookup = &name->lookup;
    int status = reply_read(reply, &lookup->found, &lookup->ttl);
    *(reply->type == ns_t_aaaa ? &lookup->ipv6_status : &lookup->status) = status;
    if (--lookup->queries == 0)
        handle_replies(name);
}

static void on_a(void *name, int status, int timeouts UNUSED, unsigned char *message, int length)
{
    on_reply(name, &(struct dns_reply){ns_t_a, status, message, length});
}

static void on_aaaa(void *name, int status, int timeouts UNUSED, unsigned char *message, int length)
{
    on_reply(name, &(struct dns_reply){ns_t_aaaa, status, message, length});
}

static void on_srv(void *name, int status, int timeouts UNUSED, unsigned char *message, int length)
{
    on_reply(name, &(struct dns_reply){ns_t_srv, status, message, length});
}

/* After a search domain has timed out, only the name as it is written is still tried. */
static bool find_next_full_name(struct dns_name *name)
{
    struct lookup *lookup = &name->lookup;
    const char *text = name->text + (name->is_service ? strlen(SERVICE_PREFIX) : 0);
    while (search_next(&lookup->search, &name->discovery->search_list, text)) {
        if (!lookup->skips_domains || !lookup->search.has_domain)
            return true;
        if (is_at_source(name))
            break;
    }
    return false;
}

static void query_next(struct dns_name *name)
{
    struct lookup *lookup = &name->lookup;
    ares_channel channel = name->discovery->channel;
    if (!find_next_full_name(name)) {
        finish_lookup(name, "");
        return;
    }
    /* A copy, since a query that ends at once advances the search. */
    struct search search = lookup->search;
    lookup->queries = name->is_service ? 1 : 2;
    if (name->is_service) {
        ares_query(channel, search.full_name, ns_c_in, ns_t_srv, on_srv, name);
    } else {
        ares_query(channel, search.full_name, ns_c_in, ns_t_a, on_a, name);
        ares_query(channel, search.full_name, ns_c_in, ns_t_aaaa, on_aaaa, name);
    }
}

/* localhost resolves to 127.0.0.1 alone: it is one machine, and far more programs listen on
 * IPv4. */
static bool find_in_hosts_file(struct dns_name *name)
{
    struct slice text = slice_of(name->text);
    text.length -= text.length > 0 && text.data[text.length - 1] == '.';
    if (slice_is_any_case(text, "localhost"))
        return hosts_find(slice_of("127.0.0.1 localhost"), text, &name->lookup.found);
    struct text hosts = {0};
    bool ok = system_file_read("/etc/hosts", &hosts) &&
              hosts_find(text_slice(&hosts), text, &name->lookup.found);
    text_free(&hosts);
    return ok;
}

void lookup_begin(struct dns_name *name)
{
    name->discovery->lookups++;
    name->lookup = (struct lookup){.ttl = INT_MAX};
    if (!name->is_service && !find_in_hosts_file(name)) {
        fail_lookup(name, ARES_EFILE);
    } else if (name->lookup.found.count > 0) {
        name->lookup.ttl = HOSTS_FILE_TTL;
        finish_lookup(name, "");
    } else {
        query_next(name);
    }
}
