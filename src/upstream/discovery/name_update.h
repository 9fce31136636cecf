/* Applies the result of a lookup to its name: updates the records, logs, and schedules the next
 * lookup. Only lookup.c calls these, on the discovery's thread. */
#pragma once

#include "upstream/discovery/discovery.h"

/* Takes the records that the lookup found. `source` is empty for the hosts file. With
 * `is_incomplete`, the query for one family failed, and is tried again soon. */
void dns_name_set_answer(struct dns_name *name, const char *source, bool is_incomplete);

/* DNS says that the name has no records. They are dropped once it has said so for dns.hold. */
void dns_name_set_missing(struct dns_name *name, const char *error);

/* The lookup failed, so the name keeps its records. */
void dns_name_set_failure(struct dns_name *name, const char *error);
