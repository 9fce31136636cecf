/* Counts an exchange for its listener and for its route, and notes it if it fails. */
#include "proxy/http/exchange/state.h"

void exchange_count(struct exchange *exchange, enum listener_counter counter)
{
    struct session *session = exchange_session(exchange);
    session_count(session, counter, 1);
    session_count_for_route(session, exchange->pipeline->route_state, counter);
}

void exchange_count_response(struct exchange *exchange)
{
    struct session *session = exchange_session(exchange);
    struct route_state *route = exchange->pipeline->route_state;
    session_count(session, status_class_counter(LISTENER_1XX, exchange->status), 1);
    session_count_for_route(session, route, route_status_counter(exchange->status));
    session_note_latency(session, route, exchange->log.until_response);
}

bool exchange_has_failed(const struct exchange *exchange)
{
    return end_reason_is_failure(exchange->end_reason) || exchange->status >= 400 ||
           exchange->log.grpc_status > GRPC_OK;
}

void exchange_note_failure(struct exchange *exchange, const struct log_entry *entry)
{
    session_note_failure(exchange_session(exchange), exchange->pipeline->route_state,
                         (struct failure){.status = exchange->status,
                                          .grpc_status = MAX(GRPC_OK, exchange->log.grpc_status),
                                          .reason = exchange->end_reason,
                                          .pool = exchange->log.pool,
                                          .backend = exchange->log.backend,
                                          .limit = entry->limit});
}
