/* Two small samples of one worker's recent requests: a uniform one, and one weighted by duration.
 * They hold no headers and no query, and so no credentials. */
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

/* Zeroed, it is empty. It may be copied to another thread. */
struct recent {
    struct recent_window windows[2];
};

struct recent_slots {
    struct request_sample *uniform; /* NULL if the request is not in that sample */
    struct request_sample *slow;
};

/* Draws for one request. Most get no slot, and then need not be described at all. */
struct recent_slots recent_offer(struct recent *recent, nanos duration, nanos now,
                                 struct random *random);
void recent_fill(struct recent_slots slots, const struct log_entry *entry);

struct request_samples {
    struct request_sample items[RECENT_SIZE];
    size_t count;
    uint64_t out_of;
};

/* Uses up the copies. Uniform ones come newest first, and slow ones slowest first. */
bool recent_merge(struct recent *copies, size_t count, bool by_duration, nanos now,
                  struct request_samples *out);

void request_samples_as_table(const struct request_samples *samples, nanos now, struct text *out);
void request_samples_as_json(const struct request_samples *samples, nanos now, struct text *out);
