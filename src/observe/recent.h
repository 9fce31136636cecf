/* Two small samples of one worker's recent requests: a uniform one, and one weighted by duration.
 * They hold no headers and no query, and so no credentials. Only that worker writes them, and other
 * threads read copies. */
#pragma once

#include "base/sample/top.h"
#include "observe/log_entry.h"

#define RECENT_SIZE 40

struct request_sample {
    struct log_entry_numbers numbers;
    char listener[48];
    char method[12];
    char host[64];
    char path[160];
    char backend[64];
    char reason[20];
};

struct recent_window {
    nanos ends_at;
    struct reservoir reservoir;
    struct top top;
    struct scored scores[RECENT_SIZE];
    struct request_sample uniform[RECENT_SIZE];
    struct request_sample slow[RECENT_SIZE];
};

/* A zeroed struct is empty. */
struct recent {
    struct recent_window windows[2];
};

struct recent_slots {
    struct request_sample *uniform; /* NULL if the request is not in that sample */
    struct request_sample *slow;
};

/* Decides whether a request is sampled. Most get no slot, and the caller then skips recent_fill. */
struct recent_slots recent_offer(struct recent *recent, nanos duration, nanos now,
                                 struct random *random);
void recent_fill(struct recent_slots slots, const struct log_entry *entry);

struct request_samples {
    struct request_sample items[RECENT_SIZE];
    size_t count;
    uint64_t out_of;
};

/* Merges copies of the workers' samples, and modifies the copies. The result is slowest first with
 * `by_duration`, and otherwise newest first. */
bool recent_merge(struct recent *copies, size_t count, bool by_duration, nanos now,
                  struct request_samples *out);

void request_samples_as_table(const struct request_samples *samples, nanos now, struct text *out);
void request_samples_as_json(const struct request_samples *samples, nanos now, struct text *out);
