/* The failures of the last five minutes on one listener, grouped by all that is known of them.
 *
 * Each worker has a log of its own, under a lock that only a reader of the stats ever contends for.
 * Failures with the same status and reason are of one kind. Each kind has its own room, so a flood
 * pushes out only failures of its own kind. Any thread may read. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/table.h"
#include "observe/counters.h"

#define MAX_FAILURE_ROWS 100
#define FAILURE_STEPS 60 /* of five seconds each */

/* A text is empty where it does not apply. */
struct failure {
    uint64_t route_id;
    unsigned status;      /* 0 if no response was sent */
    unsigned grpc_status; /* 0 unless the call failed */
    enum end_reason reason;
    struct slice pool;
    struct slice backend;
    struct slice limit;
};

/* Returns NULL unless a gRPC call failed. */
static inline const char *failure_grpc_status(const struct failure *failure)
{
    return failure->grpc_status != 0
               ? listener_counters.items[LISTENER_GRPC_OK + failure->grpc_status].cause
               : NULL;
}

struct failure_logs {
    struct failure_log *_Atomic *items; /* one for each worker; NULL until its first failure */
    size_t count;
};

bool failure_logs_init(struct failure_logs *logs, unsigned workers);
void failure_logs_free(struct failure_logs *logs);
void failure_logs_add(struct failure_logs *logs, unsigned worker, const struct failure *failure,
                      nanos now);

/* How many failed in the step that holds `latest_at`, and in each step before it. */
struct failure_steps {
    nanos latest_at;
    uint32_t counts[FAILURE_STEPS];
};

/* These two are for an upgrade. A failure of NULL stands for those that a log had no room for. */
void failure_logs_each(const struct failure_logs *logs, nanos now,
                       void (*visit)(unsigned worker, const struct failure *failure,
                                     const struct failure_steps *steps, void *context),
                       void *context);
void failure_logs_restore(struct failure_logs *logs, unsigned worker, const struct failure *failure,
                          const struct failure_steps *steps);

struct failure_counts {
    uint64_t all;
    uint64_t last_minute;
    nanos latest_at;
};

struct failure_row {
    const char *listener;
    const char *route;      /* left for the caller to fill in */
    struct failure failure; /* its texts end with NUL */
    struct failure_counts counts;
    /* From 0. Every kind's most frequent row comes before any kind's second, so a reader who wants
     * fewer rows takes the lowest ranks. */
    size_t rank;
    bool stands_out; /* it is more than one chance member of a flood */

    uint64_t hash;
    uint64_t kind;
    struct failure_row *next;
};

/* The failures of all listeners. Start with a zeroed one. */
struct failure_report {
    ARRAY_OF(struct failure_row *) rows; /* most frequent first */
    struct failure_counts other;         /* those that are in no row */

    struct table by_hash;
    struct failure_row *gathered;
};

/* If memory runs out, these two set the arena's `failed`. Always finish a report. */
void failure_report_add(struct failure_report *report, const char *listener,
                        const struct failure_logs *logs, struct arena *arena, nanos now);
void failure_report_finish(struct failure_report *report, struct arena *arena);

void failure_counts_add(struct failure_counts *counts, const struct failure_counts *more);
