#include "upstream/discovery/records.h"

#include <stdlib.h>
#include <string.h>

bool records_add(record_list *records, struct dns_record record)
{
    if (records->count == MAX_DNS_RECORDS)
        return true;
    struct dns_record *items = reallocarray(records->items, records->count + 1, sizeof *items);
    if (!items)
        return false;
    records->items = items;
    if (record.target && !(record.target = strdup(record.target)))
        return false;
    records->items[records->count++] = record;
    return true;
}

void records_free(record_list *records)
{
    ARRAY_EACH (record, *records)
        free(record->target);
    free(records->items);
    *records = (record_list){0};
}

/* Orders addresses with IPv4 first, and SRV records by priority first. */
static int in_order(const void *left, const void *right)
{
    const struct dns_record *a = left;
    const struct dns_record *b = right;
    if (!a->target)
        return ip_is_v4(&a->ip) != ip_is_v4(&b->ip) ? ip_is_v4(&b->ip) - ip_is_v4(&a->ip)
                                                    : memcmp(&a->ip, &b->ip, sizeof a->ip);
    int order =
        a->priority != b->priority ? a->priority - b->priority : strcmp(a->target, b->target);
    return order != 0 ? order : a->port != b->port ? a->port - b->port : a->weight - b->weight;
}

void records_sort(record_list *records)
{
    if (records->count == 0)
        return;
    qsort(records->items, records->count, sizeof *records->items, in_order);
    size_t kept = 1;
    for (size_t i = 1; i < records->count; i++) {
        if (in_order(&records->items[i], &records->items[kept - 1]) != 0)
            records->items[kept++] = records->items[i];
        else
            free(records->items[i].target);
    }
    records->count = kept;
}

bool records_equal(const record_list *a, const record_list *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        if (in_order(&a->items[i], &b->items[i]) != 0)
            return false;
    }
    return a->count == b->count;
}

bool records_are_one_machine(const record_list *records)
{
    return records->count < 2 || (records->count == 2 && ip_is_v4(&records->items[0].ip) !=
                                                             ip_is_v4(&records->items[1].ip));
}
