/* Keeps what host names and SRV names resolve to, and looks them up again as their TTLs end. A
 * lookup that fails changes nothing, and a name that no longer exists loses its records after
 * dns.hold. A discovery belongs to one thread, and blocks only in discovery_settle. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "config/config.h"
#include "upstream/discovery/records.h"
#include "upstream/discovery/search.h"

/* How long a start or a reload waits for names that have never been looked up. */
#define DISCOVERY_SETTLE_TIMEOUT (3 * SECOND)

/* A lookup in progress. The statuses are those of c-ares. */
struct lookup {
    unsigned queries; /* how many await a reply; 0 between lookups */
    struct search search;
    int status; /* of the A or SRV query for the current full name */
    int ipv6_status;
    int failure;         /* the first failed status in the search, or 0 */
    bool has_no_data;    /* some full name exists, without such records */
    bool source_is_gone; /* the full name that gave the last answer has no records now */
    bool skips_domains;
    record_list found;
    int ttl;
};

struct dns_name {
    struct list link;
    struct discovery *discovery;
    bool is_service;
    bool is_wanted;
    bool is_awaited;     /* false if only URL pools want it, for which no start or reload waits */
    bool must_be_single; /* a pool that uses it depends on the order of its backends */
    bool is_settled;     /* it has an answer, or has failed to get one */
    record_list records; /* the last good answer, in order */
    char source[FULL_NAME_SIZE]; /* the full name that gave that answer; empty if not known */
    /* From when the name last had just one address; zeros if it never did. */
    struct ip last_single_address;
    nanos missing_since;      /* when DNS first said that the records are gone, or FOREVER */
    nanos missing_since_wall; /* the same moment, for the state file */
    char error[96];           /* of the last lookup; empty if that worked */
    bool is_ambiguous;        /* the error was that the name has several addresses */
    nanos due_at;
    unsigned failures;
    struct lookup lookup;
    char text[];
};

struct discovery {
    struct ares_channeldata *channel;
    struct search_list search_list;
    struct list names;
    struct table by_text;
    nanos min_ttl;
    nanos max_ttl;
    nanos hold;
    unsigned lookups;
    bool has_changes; /* some answer has changed; the owner clears it */
};

void discovery_init(struct discovery *discovery);
void discovery_finish(struct discovery *discovery);

/* Marks the names of backends, sentinels, Redis, the collector and URL pools as wanted, and all
 * others as unwanted. */
bool discovery_want_names(struct discovery *discovery, const struct config *config);

/* Calls discovery_want_names for a new configuration, applies its DNS settings, and has every name
 * looked up again. */
bool discovery_configure(struct discovery *discovery, const struct config *config);

/* Marks one name as wanted, and adds it if it is new. Returns NULL without memory. */
struct dns_name *discovery_want(struct discovery *discovery, const char *text);

/* Frees the names that are not wanted. */
void discovery_sweep(struct discovery *discovery);

/* Reads replies and starts the lookups that are due. Returns how soon to call again. */
nanos discovery_advance(struct discovery *discovery);

/* Waits a few seconds at most for every awaited name that has never been looked up. */
void discovery_settle(struct discovery *discovery);
bool discovery_is_settled(const struct discovery *discovery);

/* Returns NULL if the name is not known. An SRV name is given with "srv:" before it. */
const struct dns_name *discovery_find(const struct discovery *discovery, const char *text);

/* Why a name has no records. Accepts NULL. */
const char *discovery_error(const struct dns_name *name);

/* Returns false, and adds to `errors`, if a name has several addresses in a pool that needs one. */
bool discovery_check_pickers(const struct discovery *discovery, const struct config *config,
                             struct text *errors);

/* Restores a saved record, which the name uses until it is looked up. */
void discovery_restore_record(struct discovery *discovery, const char *text,
                              struct dns_record record);
