#include "proxy/http/conn_auth.h"

#include <stdlib.h>

#include "http/list.h"
#include "http/syntax.h"
#include "proxy/h2_upstream.h"
#include "proxy/http/exchange/state.h"

struct sign_ins {
    struct idle_pool idle_pool;
    size_t count;
    struct endpoint *items[MAX_PRIVATE_CONNS]; /* held; one for each pool, oldest first */
};

/* WinRM calls the same exchange Kerberos or CredSSP, and IIS has Nego2 as well. */
static bool signs_in_connection(struct slice challenge_or_credential)
{
    static const char *const schemes[] = {"NTLM", "Negotiate", "Nego2", "Kerberos", "CredSSP"};
    struct slice scheme = {challenge_or_credential.data,
                           http_token_length(challenge_or_credential)};
    for (size_t i = 0; i < LENGTH_OF(schemes); i++) {
        if (slice_is_any_case(scheme, schemes[i]))
            return true;
    }
    return false;
}

static bool has_such_scheme(const struct http_head *head, enum http_field_kind kind)
{
    if (!(head->kinds & KIND(kind)))
        return false;
    ARRAY_EACH (field, head->fields) {
        struct http_list list = {.rest = field->kind == kind ? field->value : slice_of("")};
        for (struct slice item; http_list_next(&list, &item);) {
            if (signs_in_connection(item))
                return true;
        }
    }
    return false;
}

static const struct sign_ins *sign_ins_of(const struct http_session *session)
{
    return session->private_conns ? session->private_conns->sign_ins : NULL;
}

const struct endpoint *sign_in_endpoint(const struct http_session *session, const struct pool *pool)
{
    const struct sign_ins *sign_ins = sign_ins_of(session);
    for (; pool && sign_ins; pool = pool->fallback) {
        ARRAY_EACH (endpoint, *sign_ins) {
            if ((*endpoint)->backend->pool == pool->state)
                return *endpoint;
        }
    }
    return NULL;
}

int conn_auth_pool_of_split(const struct exchange *exchange)
{
    const struct route *route = exchange->route;
    for (size_t i = 0; route->split && i < route->config->split.count; i++) {
        if (route->config->split.items[i].weight > 0 &&
            sign_in_endpoint(exchange->session, route->split->pools[i]))
            return (int)i;
    }
    return PICK_NONE;
}

void conn_auth_note_request(struct exchange *exchange)
{
    exchange->uses_conn_auth =
        has_such_scheme(&exchange->head, FIELD_AUTHORIZATION) ||
        (sign_ins_of(exchange->session) &&
         (exchange->route->split
              ? conn_auth_pool_of_split(exchange) != PICK_NONE
              : sign_in_endpoint(exchange->session, exchange->route->pool) != NULL));
}

void conn_auth_note_response(struct exchange *exchange, const struct http_head *response)
{
    if (!has_such_scheme(response, FIELD_WWW_AUTHENTICATE))
        return;
    exchange->uses_conn_auth = true;
    /* Now, since an HTTP/2 client may answer the challenge before this exchange is over. */
    conn_auth_pin(exchange->session, exchange->dial.selection.lease.endpoint);
    /* The client answers on this connection, so an unfinished upload must not close it. A client
     * that is waiting for 100 Continue may or may not send its body, so its connection closes. */
    const struct h1_upstream *upstream = exchange->attempt.h1;
    exchange->attempt.needs_whole_request = upstream && upstream->h1.keeps_alive &&
                                            !exchange->head.is_http2 && !exchange->awaits_continue;
}

static void forget(struct sign_ins *sign_ins, size_t index)
{
    record_release(&sign_ins->items[index]->record);
    for (sign_ins->count--; index < sign_ins->count; index++)
        sign_ins->items[index] = sign_ins->items[index + 1];
}

struct idle_pool *conn_auth_pin(struct http_session *session, struct endpoint *endpoint)
{
    struct private_conns *own = http_session_private_conns(session);
    if (!own)
        return NULL;
    struct sign_ins *sign_ins = own->sign_ins;
    if (!sign_ins) {
        sign_ins = own->sign_ins = aligned_alloc(CACHE_LINE, sizeof *sign_ins);
        if (!sign_ins)
            return NULL;
        idle_pool_init(&sign_ins->idle_pool);
        sign_ins->count = 0;
    }
    record_hold(&endpoint->record);
    for (size_t i = 0; i < sign_ins->count; i++) {
        if (sign_ins->items[i]->backend->pool == endpoint->backend->pool)
            forget(sign_ins, i);
    }
    if (sign_ins->count == LENGTH_OF(sign_ins->items))
        forget(sign_ins, 0);
    sign_ins->items[sign_ins->count++] = endpoint;
    return &sign_ins->idle_pool;
}

void sign_ins_free(struct sign_ins *sign_ins)
{
    if (!sign_ins)
        return;
    idle_pool_close_h1(&sign_ins->idle_pool);
    idle_pool_retire_h2(&sign_ins->idle_pool);
    ARRAY_EACH (endpoint, *sign_ins)
        record_release(&(*endpoint)->record);
    free(sign_ins);
}
