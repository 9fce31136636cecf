/* Exports the spans of sampled requests. Workers queue each request's record, and one thread of its
 * own makes spans of them and sends those to the collector in batches. What the queue or the
 * collector does not take is dropped and counted, so traffic never waits. */
#pragma once

#include "observe/log_entry.h"
#include "trace/collector.h"

struct exporter;

struct export_counts {
    uint64_t exported; /* in spans */
    uint64_t dropped;
};

/* For the control thread. Returns NULL and sets errno on failure. */
struct exporter *exporter_start(unsigned workers);

/* With NULL, what is queued still goes to the former collector. */
void exporter_set_collector(struct exporter *exporter, const struct collector *collector);

/* Call this after the workers have stopped. It waits a short time for what is queued to be sent.
 * Accepts NULL. */
void exporter_stop(struct exporter *exporter);

/* For any thread. Accepts NULL. */
struct export_counts exporter_counts(const struct exporter *exporter);

/* For a worker. */
void exporter_push(struct exporter *exporter, unsigned worker, const struct log_entry *entry);
