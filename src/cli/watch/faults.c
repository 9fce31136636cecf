#include "cli/watch/faults.h"

#include "cli/watch/rates.h"

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

bool is_server_cause(const char *cause)
{
    static const char *const causes[] = {
        "no_backend",      "queue_full",      "queue_timeout",    "overload", "connect_failed",
        "connect_timeout", "no_buffer_space", "out_of_resources", "loop",     "backend_reset",
        "backend_timeout", "bad_response",    "backend_down",     "deadline", "file_changed",
        "file_error",      "shutdown",        "auth_unavailable", NULL};
    return is_among(cause, causes);
}

bool is_server_grpc_status(const char *status)
{
    static const char *const statuses[] = {"unknown",     "deadline_exceeded", "internal",
                                           "unavailable", "data_loss",         NULL};
    return is_among(status, statuses);
}

enum fault fault_of(const json_t *failure)
{
    static const char *const limits[] = {"limit", "too_many_connections", NULL};
    const char *reason = string_at(failure, "reason");
    double status = number_at(failure, "status");
    if (status == 429 || is_among(reason, limits))
        return FAULT_LIMIT;
    return status >= 500 || is_server_cause(reason) ||
                   is_server_grpc_status(string_at(failure, "grpc_status"))
               ? FAULT_SERVER
               : FAULT_CLIENT;
}

bool failure_outranks(const json_t *failure, const json_t *other)
{
    double recent = number_at(failure, "last_minute");
    double other_recent = number_at(other, "last_minute");
    if (!other || (recent > 0) != (other_recent > 0))
        return !other || recent > 0;
    if (fault_of(failure) != fault_of(other))
        return fault_of(failure) > fault_of(other);
    return recent != other_recent ? recent > other_recent
                                  : number_at(failure, "count") > number_at(other, "count");
}

void failure_add_cause(const json_t *failure, struct text *out)
{
    const char *reason = string_at(failure, "reason");
    const char *grpc_status = string_at(failure, "grpc_status");
    const char *limit = string_at(failure, "limit");
    if (*grpc_status) {
        text_add_string(out, "grpc ");
        text_add_printable(out, slice_of(grpc_status));
        text_add_string(out, " ");
    } else if (number_at(failure, "status") > 0) {
        text_printf(out, "%.0f ", number_at(failure, "status"));
    }
    text_add_printable(out, slice_of(*reason ? reason : "various"));
    text_add_string(out, *limit ? " " : "");
    text_add_printable(out, slice_of(limit));
}

void failure_add_place(const json_t *failure, struct text *out)
{
    const char *listener = string_at(failure, "listener");
    const char *route = string_at(failure, "route");
    text_add_printable(out, slice_of(*listener ? listener : "(other)"));
    text_add_string(out, *route ? "/" : "");
    text_add_printable(out, slice_of(route));
}
