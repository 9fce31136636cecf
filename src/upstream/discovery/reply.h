/* Parses a DNS server's reply, for lookup.c. Any thread may call this. */
#pragma once

#include "upstream/discovery/records.h"

struct dns_reply {
    int type;   /* of the question: A, AAAA or SRV */
    int status; /* from c-ares */
    const unsigned char *message;
    int length;
};

/* Adds the reply's records to `found`, and lowers `ttl` to theirs. Returns a c-ares status, which
 * is ARES_ENOTFOUND or ARES_ENODATA only if the server knows that there are no such records. */
int reply_read(const struct dns_reply *reply, record_list *found, int *ttl);
