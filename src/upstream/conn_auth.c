#include "upstream/conn_auth.h"

#include "http/list.h"
#include "http/syntax.h"

/* WinRM calls the same handshake Kerberos or CredSSP, and IIS also has Nego2. */
static bool authenticates_connection(struct slice challenge_or_credential)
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
            if (authenticates_connection(item))
                return true;
        }
    }
    return false;
}

int conn_auth_pool(const struct pool_choice *choice, const struct private_conns *conns)
{
    for (size_t i = 0; conns && i < choice->target->pools.count; i++) {
        if (choice->target->pools.items[i].weight > 0 &&
            private_conns_pinned(conns, choice_pool(choice, i)))
            return (int)i;
    }
    return PICK_NONE;
}

bool conn_auth_applies(const struct http_head *request, const struct pool_choice *choice,
                       const struct private_conns *conns)
{
    return has_such_scheme(request, FIELD_AUTHORIZATION) ||
           conn_auth_pool(choice, conns) != PICK_NONE;
}

bool conn_auth_is_challenge(const struct http_head *response)
{
    return has_such_scheme(response, FIELD_WWW_AUTHENTICATE);
}
