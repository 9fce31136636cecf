/* What the end of a lookup does to its name: the records, the log, and when to look again. For
 * lookup.c. */
#pragma once

#include "upstream/discovery/discovery.h"

/* Takes the records that the lookup found. `source` is empty for the hosts file. With
 * `is_incomplete`, the query for one family failed, and is tried again soon. */
void dns_name_set_answer(struct dns_name *name, const char *source, bool is_incomplete);

/* DNS says that the name has no records. They are dropped once it has said so for dns.hold. */
void dns_name_set_missing(struct dns_name *name, const char *error);

/* Nothing was learned, so the records stay. */
void dns_name_set_failure(struct dns_name *name, const char *error);
