/* The conditions by which `tail` chooses requests. One thread sets up a filter, and any thread may
 * then test entries against it. */
#pragma once

#include "base/networks.h"
#include "observe/log_entry.h"

#define STATUS_COUNT 1000

/* A zeroed filter accepts every entry. */
struct entry_filter {
    struct slice listener;
    struct slice route;
    bool has_inner_routes; /* `route` is an outer route, and stands for those within it */
    struct slice pool;     /* this and `backend` are compared with every try */
    struct slice backend;
    struct slice reason;
    nanos min_duration;
    bool has_client;
    struct network client;
    bool has_statuses;
    bool statuses[STATUS_COUNT]; /* 0 stands for no response */
};

/* Adds a condition, written as KEY=VALUE. The filter points into `condition`. Returns false if it
 * is not valid, and `error` then says why. */
bool entry_filter_add(struct entry_filter *filter, const char *condition, struct text *error);

bool entry_filter_accepts(const struct entry_filter *filter, const struct log_entry *entry);
