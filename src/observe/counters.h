/* Declares every counter once. The JSON and the metrics are derived from these tables. Each worker
 * writes its own counters, and any thread may read the totals.
 *
 * A row is (identifier, name, cause, help). Adjacent rows with the same name form a family, which
 * splits one total by cause. The first row of a family has the help text. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

/* clang-format off */
#define STATUS_CLASSES(ROW, SCOPE, help) \
    ROW(SCOPE##_1XX, "responses", "1xx", help) \
    ROW(SCOPE##_2XX, "responses", "2xx", NULL) \
    ROW(SCOPE##_3XX, "responses", "3xx", NULL) \
    ROW(SCOPE##_4XX, "responses", "4xx", NULL) \
    ROW(SCOPE##_5XX, "responses", "5xx", NULL)

/* The rows are in the order of the gRPC status codes. */
#define GRPC_STATUSES(ROW) \
    ROW(LISTENER_GRPC_OK, "grpc_calls", "ok", "gRPC calls that ended with a status") \
    ROW(LISTENER_GRPC_CANCELLED, "grpc_calls", "cancelled", NULL) \
    ROW(LISTENER_GRPC_UNKNOWN, "grpc_calls", "unknown", NULL) \
    ROW(LISTENER_GRPC_INVALID_ARGUMENT, "grpc_calls", "invalid_argument", NULL) \
    ROW(LISTENER_GRPC_DEADLINE_EXCEEDED, "grpc_calls", "deadline_exceeded", NULL) \
    ROW(LISTENER_GRPC_NOT_FOUND, "grpc_calls", "not_found", NULL) \
    ROW(LISTENER_GRPC_ALREADY_EXISTS, "grpc_calls", "already_exists", NULL) \
    ROW(LISTENER_GRPC_PERMISSION_DENIED, "grpc_calls", "permission_denied", NULL) \
    ROW(LISTENER_GRPC_RESOURCE_EXHAUSTED, "grpc_calls", "resource_exhausted", NULL) \
    ROW(LISTENER_GRPC_FAILED_PRECONDITION, "grpc_calls", "failed_precondition", NULL) \
    ROW(LISTENER_GRPC_ABORTED, "grpc_calls", "aborted", NULL) \
    ROW(LISTENER_GRPC_OUT_OF_RANGE, "grpc_calls", "out_of_range", NULL) \
    ROW(LISTENER_GRPC_UNIMPLEMENTED, "grpc_calls", "unimplemented", NULL) \
    ROW(LISTENER_GRPC_INTERNAL, "grpc_calls", "internal", NULL) \
    ROW(LISTENER_GRPC_UNAVAILABLE, "grpc_calls", "unavailable", NULL) \
    ROW(LISTENER_GRPC_DATA_LOSS, "grpc_calls", "data_loss", NULL) \
    ROW(LISTENER_GRPC_UNAUTHENTICATED, "grpc_calls", "unauthenticated", NULL)

/* Every connection and every request ends for exactly one of these reasons. */
#define END_REASONS(ROW) \
    ROW(REJECTED_LIMIT, "rejected", "limit", "Connections or requests that were turned away") \
    ROW(REJECTED_DENIED, "rejected", "denied", NULL) \
    ROW(REJECTED_NO_KEY, "rejected", "no_key", NULL) \
    ROW(REJECTED_FORBIDDEN, "rejected", "forbidden", NULL) \
    ROW(REJECTED_NO_CREDENTIALS, "rejected", "no_credentials", NULL) \
    ROW(REJECTED_BAD_CREDENTIALS, "rejected", "bad_credentials", NULL) \
    ROW(REJECTED_NOT_PERMITTED, "rejected", "not_permitted", NULL) \
    ROW(REJECTED_AUTH_UNAVAILABLE, "rejected", "auth_unavailable", NULL) \
    ROW(REJECTED_GUARDED_PATH, "rejected", "guarded_path", NULL) \
    ROW(REJECTED_AMBIGUOUS_PATH, "rejected", "ambiguous_path", NULL) \
    ROW(REJECTED_NO_BACKEND, "rejected", "no_backend", NULL) \
    ROW(REJECTED_QUEUE_FULL, "rejected", "queue_full", NULL) \
    ROW(REJECTED_QUEUE_TIMEOUT, "rejected", "queue_timeout", NULL) \
    ROW(REJECTED_OVERLOAD, "rejected", "overload", NULL) \
    ROW(REJECTED_CONNECT_FAILED, "rejected", "connect_failed", NULL) \
    ROW(REJECTED_CONNECT_TIMEOUT, "rejected", "connect_timeout", NULL) \
    ROW(REJECTED_CLIENT_CONNECTIONS, "rejected", "too_many_connections", NULL) \
    ROW(REJECTED_PROXY_HEADER, "rejected", "proxy_header", NULL) \
    ROW(REJECTED_HANDSHAKE, "rejected", "handshake", NULL) \
    ROW(REJECTED_HANDSHAKE_TIMEOUT, "rejected", "handshake_timeout", NULL) \
    ROW(REJECTED_BAD_REQUEST, "rejected", "bad_request", NULL) \
    ROW(REJECTED_HEAD_TIMEOUT, "rejected", "head_timeout", NULL) \
    ROW(REJECTED_TARGET_TOO_LONG, "rejected", "target_too_long", NULL) \
    ROW(REJECTED_HEAD_TOO_LARGE, "rejected", "head_too_large", NULL) \
    ROW(REJECTED_BODY_TOO_LARGE, "rejected", "body_too_large", NULL) \
    ROW(REJECTED_LENGTH_REQUIRED, "rejected", "length_required", NULL) \
    ROW(REJECTED_METHOD, "rejected", "method", NULL) \
    ROW(REJECTED_NO_ROUTE, "rejected", "no_route", NULL) \
    ROW(REJECTED_MISDIRECTED, "rejected", "misdirected", NULL) \
    ROW(REJECTED_OUT_OF_RANGE, "rejected", "out_of_range", NULL) \
    ROW(REJECTED_LOOP, "rejected", "loop", NULL) \
    ROW(REJECTED_NOT_CACHED, "rejected", "not_cached", NULL) \
    ROW(REJECTED_NO_SPACE, "rejected", "no_buffer_space", NULL) \
    ROW(REJECTED_NO_FILE, "rejected", "no_file", NULL) \
    ROW(REJECTED_FILE_DENIED, "rejected", "file_denied", NULL) \
    ROW(REJECTED_FILE_METHOD, "rejected", "file_method", NULL) \
    ROW(REJECTED_PRECONDITION, "rejected", "precondition", NULL) \
    ROW(REJECTED_RANGE, "rejected", "bad_range", NULL) \
    ROW(REJECTED_RESOURCES, "rejected", "out_of_resources", NULL) \
    ROW(CLOSED_FINISHED, "closed", "finished", "Connections that ended after being let in") \
    ROW(CLOSED_CLIENT_RESET, "closed", "client_reset", NULL) \
    ROW(CLOSED_BACKEND_RESET, "closed", "backend_reset", NULL) \
    ROW(CLOSED_IDLE, "closed", "idle_timeout", NULL) \
    ROW(CLOSED_EVICTED_HANDSHAKE, "closed", "evicted_handshake", NULL) \
    ROW(CLOSED_EVICTED_HEAD, "closed", "evicted_head", NULL) \
    ROW(CLOSED_EVICTED_IDLE, "closed", "evicted_idle", NULL) \
    ROW(CLOSED_BACKEND_DOWN, "closed", "backend_down", NULL) \
    ROW(CLOSED_ABORTED, "closed", "aborted", NULL) \
    ROW(CLOSED_PROTOCOL_ERROR, "closed", "protocol_error", NULL) \
    ROW(CLOSED_SHUTDOWN, "closed", "shutdown", NULL) \
    ROW(COMPLETED_PROXIED, "completed", "proxied", "Requests that were answered in full") \
    ROW(COMPLETED_LOCALLY, "completed", "local", NULL) \
    ROW(COMPLETED_CACHED, "completed", "cached", NULL) \
    ROW(COMPLETED_FILE, "completed", "file", NULL) \
    ROW(ABORTED_CLIENT_LEFT, "aborted", "client_left", "Requests that failed after being let in") \
    ROW(ABORTED_CLIENT_TIMEOUT, "aborted", "client_timeout", NULL) \
    ROW(ABORTED_BACKEND_RESET, "aborted", "backend_reset", NULL) \
    ROW(ABORTED_BACKEND_TIMEOUT, "aborted", "backend_timeout", NULL) \
    ROW(ABORTED_BAD_RESPONSE, "aborted", "bad_response", NULL) \
    ROW(ABORTED_BACKEND_DOWN, "aborted", "backend_down", NULL) \
    ROW(ABORTED_TUNNEL_IDLE, "aborted", "tunnel_timeout", NULL) \
    ROW(ABORTED_DEADLINE, "aborted", "deadline", NULL) \
    ROW(ABORTED_FILE_CHANGED, "aborted", "file_changed", NULL) \
    ROW(ABORTED_FILE_ERROR, "aborted", "file_error", NULL) \
    ROW(ABORTED_SHUTDOWN, "aborted", "shutdown", NULL)

#define OTHER_LISTENER_COUNTERS(ROW) \
    ROW(LISTENER_REQUESTS, "requests", NULL, "HTTP requests begun, rejected ones included") \
    STATUS_CLASSES(ROW, LISTENER, "Responses sent to clients") \
    ROW(LISTENER_UNANSWERED, "unanswered", NULL, "Those rejected or aborted with no response") \
    GRPC_STATUSES(ROW) \
    ROW(HANDSHAKES_FULL, "handshakes", "full", "TLS handshakes completed with clients") \
    ROW(HANDSHAKES_RESUMED, "handshakes", "resumed", NULL) \
    ROW(MIRRORED_ANSWERED, "mirrored", "answered", "Requests chosen to be copied to a mirror") \
    ROW(MIRRORED_FAILED, "mirrored", "failed", NULL) \
    ROW(MIRRORED_DROPPED, "mirrored", "dropped", NULL) \
    ROW(LISTENER_RETRIES, "retries", NULL, "Tries made on another backend after one failed") \
    ROW(LISTENER_BYTES_IN, "bytes_in", NULL, "Bytes received from clients") \
    ROW(LISTENER_BYTES_OUT, "bytes_out", NULL, "Bytes sent to clients")

#define LISTENER_COUNTERS(ROW) \
    ROW(LISTENER_ACCEPTED, "accepted", NULL, "Connections accepted, rejected ones included") \
    END_REASONS(ROW) \
    OTHER_LISTENER_COUNTERS(ROW)

#define POOL_COUNTERS(ROW) \
    ROW(POOL_REQUESTS, "requests", NULL, "HTTP requests that asked the pool for a backend") \
    ROW(HEDGES_SENT, "hedges_sent", NULL, "Slow requests that went to a second backend too") \
    ROW(HEDGES_WON, "hedges_won", NULL, "Requests that the second backend answered") \
    ROW(HEDGES_WITHHELD, "hedges_withheld", NULL, "Hedges that lacked the budget or a backend")

#define BACKEND_COUNTERS(ROW) \
    ROW(BACKEND_PICKS, "picks", NULL, "Times the backend was chosen") \
    ROW(FAILED_REFUSED, "failures", "refused", "Tries with real traffic that failed") \
    ROW(FAILED_TIMEOUT, "failures", "timeout", NULL) \
    ROW(FAILED_UNREACHABLE, "failures", "unreachable", NULL) \
    ROW(FAILED_RESET, "failures", "reset", NULL) \
    ROW(FAILED_TLS, "failures", "tls", NULL) \
    ROW(FAILED_BAD_RESPONSE, "failures", "bad_response", NULL) \
    ROW(FAILED_GATEWAY_ERROR, "failures", "gateway_error", NULL) \
    ROW(BACKEND_CONNECTIONS, "connections", NULL, "Connections made to the backend for traffic") \
    ROW(BACKEND_RETRIES_DENIED, "retries_denied", NULL, "Retries that the budget or overload denied") \
    ROW(BACKEND_ABANDONED, "abandoned", NULL, "Requests whose clients gave up before the answer") \
    STATUS_CLASSES(ROW, BACKEND, "Responses received from the backend") \
    ROW(BACKEND_GRPC_OK, "grpc_calls", "ok", "gRPC calls that the backend gave a status") \
    ROW(BACKEND_GRPC_DECLINED, "grpc_calls", "declined", NULL) \
    ROW(BACKEND_GRPC_FAILED, "grpc_calls", "failed", NULL) \
    ROW(BACKEND_BYTES_IN, "bytes_in", NULL, "Bytes received from the backend") \
    ROW(BACKEND_BYTES_OUT, "bytes_out", NULL, "Bytes sent to the backend") \
    ROW(CHECKS_PASSED, "checks_passed", NULL, "Health checks that passed") \
    ROW(CHECKS_FAILED, "checks_failed", NULL, "Health checks that failed")

#define LIMIT_COUNTERS(ROW) \
    ROW(LIMIT_ADMITTED, "admitted", NULL, "Arrivals that the limit let through") \
    ROW(LIMIT_REJECTED, "rejected", NULL, "Arrivals that the limit refused") \
    ROW(LIMIT_QUEUED, "queued", NULL, "Arrivals that had to wait") \
    ROW(LIMIT_DRY_RUN_REJECTED, "dry_run_rejected", NULL, "Arrivals that it would have refused") \
    ROW(LIMIT_REDIS_FAILURES, "redis_failures", NULL, "Arrivals that were judged without Redis") \
    ROW(LIMIT_OVERFLOWED, "overflowed", NULL, "Arrivals that shared a bucket, the table being full")

#define APPLICATION_COUNTERS(ROW) \
    ROW(APPLICATION_REQUESTS, "requests", NULL, "Requests with the application's key") \
    ROW(APPLICATION_FORBIDDEN, "rejected", "forbidden", "Those that were turned away") \
    ROW(APPLICATION_LIMITED, "rejected", "limit", NULL) \
    STATUS_CLASSES(ROW, APPLICATION, "Responses sent to the application")

#define CACHE_COUNTERS(ROW) \
    ROW(CACHE_HIT, "requests", "hit", "Requests on the routes that use the cache") \
    ROW(CACHE_STALE, "requests", "stale", NULL) \
    ROW(CACHE_REVALIDATED, "requests", "revalidated", NULL) \
    ROW(CACHE_COLLAPSED, "requests", "collapsed", NULL) \
    ROW(CACHE_MISSED, "requests", "miss", NULL) \
    ROW(CACHE_PASSED, "requests", "pass", NULL) \
    ROW(CACHE_STORED, "stored", NULL, "Objects stored or renewed") \
    ROW(CACHE_NOT_ADMITTED, "not_admitted", NULL, "Objects kept out of a full cache at first sight") \
    ROW(CACHE_EVICTED, "evicted", NULL, "Objects removed from memory to make room") \
    ROW(CACHE_PURGED, "purged", NULL, "Objects removed by a purge") \
    ROW(CACHE_REFRESHED, "refreshed", NULL, "Objects marked stale by a refresh") \
    ROW(CACHE_COMPRESSED, "compressed", NULL, "Times that an object was compressed") \
    ROW(CACHE_DISK_HITS, "disk_hits", NULL, "Requests answered from an object's file") \
    ROW(CACHE_DISK_EVICTED, "disk_evicted", NULL, "Files removed from the disk to make room") \
    ROW(CACHE_DISK_FAILURES, "disk_failures", NULL, "Times that the cache's folder failed") \
    ROW(CACHE_DAMAGED_FILES, "damaged_files", NULL, "Files that were dropped as damaged")

#define LINKS_COUNTERS(ROW) \
    ROW(LINKS_HITS, "hits", NULL, "Requests that a short link redirected") \
    ROW(LINKS_MISSES, "misses", NULL, "Requests for a code that the table does not have") \
    ROW(LINKS_SAVE_FAILURES, "save_failures", NULL, "Times that the hits could not be saved")
/* clang-format on */

#define COUNTER_IDENTIFIER(identifier, name, cause, help) identifier,

/* The value of a reason is also the index of the listener's counter for it. */
enum end_reason {
    NOT_ENDED,
    END_REASONS(COUNTER_IDENTIFIER) END_REASON_COUNT
};

enum listener_counter {
    LISTENER_ACCEPTED,
    LISTENER_LAST_END_REASON = END_REASON_COUNT - 1,
    OTHER_LISTENER_COUNTERS(COUNTER_IDENTIFIER) LISTENER_COUNTER_COUNT
};

enum pool_counter {
    POOL_COUNTERS(COUNTER_IDENTIFIER) POOL_COUNTER_COUNT
};

enum backend_counter {
    BACKEND_COUNTERS(COUNTER_IDENTIFIER) BACKEND_COUNTER_COUNT
};
enum limit_counter {
    LIMIT_COUNTERS(COUNTER_IDENTIFIER) LIMIT_COUNTER_COUNT
};

enum application_counter {
    APPLICATION_COUNTERS(COUNTER_IDENTIFIER) APPLICATION_COUNTER_COUNT
};

enum cache_counter {
    CACHE_COUNTERS(COUNTER_IDENTIFIER) CACHE_COUNTER_COUNT
};

enum links_counter {
    LINKS_COUNTERS(COUNTER_IDENTIFIER) LINKS_COUNTER_COUNT
};

struct counter_kind {
    const char *name;
    const char *cause;
    const char *help;
};

struct counter_kinds {
    const struct counter_kind *items;
    size_t count;
};

extern const struct counter_kinds listener_counters, pool_counters, backend_counters,
    limit_counters, application_counters, cache_counters, links_counters;

static inline bool end_reason_is_closed(enum end_reason reason)
{
    return reason >= CLOSED_FINISHED && reason < COMPLETED_PROXIED;
}

static inline bool end_reason_is_completed(enum end_reason reason)
{
    return reason >= COMPLETED_PROXIED && reason < ABORTED_CLIENT_LEFT;
}

/* Whether the request or connection was rejected or aborted. */
static inline bool end_reason_is_failure(enum end_reason reason)
{
    return !end_reason_is_closed(reason) && !end_reason_is_completed(reason);
}

/* Returns the counter for a status's class. `first` is the counter for 1xx. */
static inline unsigned status_class_counter(unsigned first, unsigned status)
{
    return first + MIN(status / 100, 5) - 1;
}

/* The name of the label that tells a family's rows apart. */
static inline const char *counter_label(const struct counter_kind *kind)
{
    if (strcmp(kind->name, "grpc_calls") == 0)
        return "status";
    if (strcmp(kind->name, "requests") == 0)
        return "result";
    if (strcmp(kind->name, "handshakes") == 0)
        return "kind";
    return strcmp(kind->name, "responses") == 0 ? "class" : "cause";
}

/* The number of rows in the family that starts at `first`. */
size_t counter_family_size(struct counter_kinds kinds, size_t first);
uint64_t counter_family_total(struct counter_kinds kinds, size_t first, const uint64_t *counts);

/* One row of counters for each worker, on cache lines of its own, summed when read. */
struct counters {
    _Atomic uint64_t *cells;
    unsigned stride;
    unsigned workers;
};

bool counters_init(struct counters *counters, size_t kinds, unsigned workers);
void counters_free(struct counters *counters);
void counters_read(const struct counters *counters, size_t kinds, uint64_t *totals);

/* A cell has one writing thread, so adding needs no locked instruction. */
static inline void counters_add(struct counters *counters, unsigned worker, unsigned counter,
                                uint64_t amount)
{
    _Atomic uint64_t *cell = &counters->cells[(size_t)worker * counters->stride + counter];
    atomic_store_explicit(cell, atomic_load_explicit(cell, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}
