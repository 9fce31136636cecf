#include "upstream/discovery/reply.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>

#define AUTHORITATIVE 0x0400
#define RECURSION_AVAILABLE 0x0080

static bool skip_name(const unsigned char **at, const unsigned char *message, int length)
{
    char *text;
    long size;
    if (*at >= message + length ||
        ares_expand_name(*at, message, length, &text, &size) != ARES_SUCCESS)
        return false;
    ares_free_string(text);
    *at += size;
    return true;
}

/* Returns the lowest TTL of the answer's records and aliases, which c-ares does not give for SRV.
 * The message has been parsed already, and has one question. */
static int lowest_ttl(const unsigned char *message, int length)
{
    const unsigned char *at = message + NS_HFIXEDSZ;
    uint32_t lowest = INT_MAX;
    if (!skip_name(&at, message, length))
        return 0;
    at += NS_QFIXEDSZ;
    for (unsigned left = message[6] << 8 | message[7];
         left > 0 && skip_name(&at, message, length) && at + NS_RRFIXEDSZ <= message + length;
         left--) {
        lowest = MIN(lowest, (uint32_t)at[4] << 24 | at[5] << 16 | at[6] << 8 | at[7]);
        at += NS_RRFIXEDSZ + (at[8] << 8 | at[9]);
    }
    return (int)lowest;
}

static int read_services(const struct dns_reply *reply, record_list *found)
{
    struct ares_srv_reply *services = NULL;
    int status = ares_parse_srv_reply(reply->message, reply->length, &services);
    for (const struct ares_srv_reply *each = services; each; each = each->next) {
        char target[NS_MAXDNAME];
        /* Absolute, so no search domain applies. */
        snprintf(target, sizeof target, "%s.", each->host);
        for (char *letter = target; *letter; letter++)
            /* The target becomes a backend's name. */
            *letter = (char)tolower((unsigned char)*letter);
        struct dns_record record = {.target = target,
                                    .port = each->port,
                                    .priority = each->priority,
                                    .weight = each->weight};
        if (each->host[0] != '\0' && each->port != 0 && !records_add(found, record))
            status = ARES_ENOMEM;
    }
    ares_free_data(services);
    return status;
}

static int read_addresses(const struct dns_reply *reply, record_list *found)
{
    int family = reply->type == ns_t_a ? AF_INET : AF_INET6;
    struct hostent *host = NULL;
    int status = family == AF_INET
                     ? ares_parse_a_reply(reply->message, reply->length, &host, NULL, NULL)
                     : ares_parse_aaaa_reply(reply->message, reply->length, &host, NULL, NULL);
    if (status != ARES_SUCCESS)
        return status;
    for (char **bytes = host->h_addr_list; *bytes && host->h_addrtype == family; bytes++) {
        struct address address = {.any.sa_family = family};
        memcpy(family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, *bytes,
               host->h_length);
        if (!records_add(found, (struct dns_record){.ip = ip_of(&address)}))
            status = ARES_ENOMEM;
    }
    ares_free_hostent(host);
    return status;
}

/* An empty reply from a server that neither has the zone nor recurses says nothing of the name. */
static bool is_referral(const struct dns_reply *reply)
{
    return reply->message && reply->length >= NS_HFIXEDSZ &&
           !((reply->message[2] << 8 | reply->message[3]) & (AUTHORITATIVE | RECURSION_AVAILABLE));
}

int reply_read(const struct dns_reply *reply, record_list *found, int *ttl)
{
    size_t count_before = found->count;
    int status = reply->status;
    if (status == ARES_SUCCESS)
        status = (reply->type == ns_t_srv ? read_services : read_addresses)(reply, found);
    if (status == ARES_SUCCESS && found->count == count_before)
        status = ARES_ENODATA;
    if (status == ARES_SUCCESS) {
        int lowest = lowest_ttl(reply->message, reply->length);
        *ttl = MIN(*ttl, lowest);
    }
    return status == ARES_ENODATA && is_referral(reply) ? ARES_EREFUSED : status;
}
