/* Tells whose fault each of the stats' `failures` is. Only the main thread calls these. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/text.h"

/* From the least urgent to the most. */
enum fault {
    FAULT_CLIENT,
    FAULT_LIMIT,
    FAULT_SERVER, /* the proxy's or a backend's */
    FAULT_COUNT
};

enum fault fault_of(const json_t *failure);

/* Whether a cause of `rejected` or `aborted`, or a status of `grpc_calls`, blames the server. */
bool is_server_cause(const char *cause);
bool is_server_grpc_status(const char *status);

/* Whether a failure matters more than `other`, which may be NULL. The last minute's come first. */
bool failure_outranks(const json_t *failure, const json_t *other);

/* Writes the status and the cause, such as "503 no_backend" or "429 limit per-client". */
void failure_add_cause(const json_t *failure, struct text *out);

/* Writes "LISTENER/ROUTE", or only the listener if there is no route. */
void failure_add_place(const json_t *failure, struct text *out);
