/* The records of one DNS answer, on the heap. One thread at a time may use a list. */
#pragma once

#include "base/address.h"
#include "base/macros.h"

#define MAX_DNS_RECORDS 4096

struct dns_record {
    struct ip ip; /* for a host name */
    char *target; /* this and the fields below are for an SRV name */
    uint16_t port;
    uint16_t priority;
    uint16_t weight;
};

typedef ARRAY_OF(struct dns_record) record_list;

/* Copies the target. Records past MAX_DNS_RECORDS are left out. Returns false without memory. */
bool records_add(record_list *records, struct dns_record record);
void records_free(record_list *records);

/* Sorts the records and drops repeats, so that answers which differ only in order become equal. */
void records_sort(record_list *records);
bool records_equal(const record_list *a, const record_list *b);

/* One address of each family is taken to be one machine. */
bool records_are_one_machine(const record_list *records);
