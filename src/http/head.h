/* The head of an HTTP message, in a form that no version of the protocol shows through. It only
 * points at bytes, and is valid for as long as they are. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"
#include "http/fault.h"

enum http_field_kind {
    FIELD_OTHER,
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_COOKIE,
    FIELD_EXPECT,
    FIELD_DATE,
    FIELD_AUTHORIZATION,
    FIELD_WWW_AUTHENTICATE,
    FIELD_CGI_VARIABLE, /* such as Script_Name or Proxy, which CGI servers take for their own */

    FIELD_CONNECTION,
    FIELD_TRANSFER_ENCODING,
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_KEEP_ALIVE,
    FIELD_PROXY_HOP,

    FIELD_FORWARDED_FOR,
    FIELD_FORWARDED_PROTO,
    FIELD_FORWARDED_HOST,
    FIELD_REQUEST_ID,
    FIELD_FORWARDED_OTHER,
    FIELD_FORWARDED_LOOKALIKE, /* such as X_Real.IP, which CGI cannot tell from the real one */
    FIELD_EVENKEEL,            /* X-Evenkeel-*, which only we may say */
};

/* Sets of kinds. */
#define KIND(kind) (1U << (kind))
#define KINDS_BETWEEN(first, last) (KIND((last) + 1) - KIND(first))
#define HOP_BY_HOP_KINDS KINDS_BETWEEN(FIELD_CONNECTION, FIELD_PROXY_HOP)
#define FORWARDING_KINDS KINDS_BETWEEN(FIELD_FORWARDED_FOR, FIELD_FORWARDED_LOOKALIKE)

/* Fields that the backend relies on. Connection cannot remove them, nor can trailers add them. */
#define PROTECTED_KINDS \
    (KIND(FIELD_HOST) | KIND(FIELD_CONTENT_LENGTH) | FORWARDING_KINDS | KIND(FIELD_EVENKEEL))

struct http_field {
    struct slice name;
    struct slice value;
    enum http_field_kind kind;
    bool is_never_indexed; /* by HPACK, which an intermediary must preserve (RFC 7541, 6.2.3) */
};

enum http_framing {
    BODY_NONE,
    BODY_SIZED,
    BODY_CHUNKED,
    BODY_UNTIL_CLOSE,
};

struct http_head {
    struct slice method; /* of a request */
    struct slice target;
    unsigned status; /* of a response */
    unsigned minor_version;
    struct slice reason;
    struct slice upgrade; /* the protocol asked for, or switched to */
    bool accepts_trailers;
    bool is_http2;                       /* it came that way */
    uint8_t never_indexed_pseudo_fields; /* a set of enum http_pseudo_field, in http/block.h */
    bool is_framing_ambiguous;           /* its connection must not be used again */
    enum http_framing framing;
    uint64_t content_length;
    unsigned kinds; /* includes the kind of every field, to spare most searches */
    ARRAY_OF(struct http_field) fields;
    struct http_fault fault; /* set by whatever finds the head malformed */
};

enum http_field_kind http_field_kind_of(struct slice name);

/* Whether a CGI-style server could take them for one name. Such servers ignore case, and turn `-`
 * and, in some, every other character that is not a letter or a digit into `_`. */
bool http_names_are_alike(struct slice a, struct slice b);

/* Notes why the head is malformed, and returns false. */
static inline bool http_head_reject(struct http_head *head, const char *rule, struct slice field)
{
    head->fault = (struct http_fault){rule, field};
    return false;
}

/* The first such field, or NULL. */
const struct http_field *http_head_find(const struct http_head *head, struct slice name);
const struct http_field *http_head_find_kind(const struct http_head *head,
                                             enum http_field_kind kind);

/* The value of the first field of that name, or nothing. */
struct slice http_head_value(const struct http_head *head, const char *name);

void http_head_remove(struct http_head *head, struct slice name);
/* Removes the fields for which http_names_are_alike holds. */
void http_head_remove_alike(struct http_head *head, struct slice name);
void http_head_remove_kinds(struct http_head *head, unsigned kinds);

/* Leaves only the fields that may safely follow a body. */
void http_strip_trailers(struct http_head *trailers);

/* The caller has made room for it. */
static inline void http_head_add(struct http_head *head, struct http_field field)
{
    head->fields.items[head->fields.count++] = field;
    head->kinds |= KIND(field.kind);
}

/* Moves the list of fields into the arena, with room for `extra` more. */
bool http_head_reserve(struct http_head *head, size_t extra, struct arena *arena);

/* Both of those, for a field of no special kind. If that fails, so has the arena. */
void http_head_append(struct http_head *head, const char *name, struct slice value,
                      struct arena *arena);

/* Moves the list and all the bytes too. */
bool http_head_move_to_arena(struct http_head *head, size_t extra, struct arena *arena);

/* A copy of all of it in the arena, or NULL. */
struct http_head *http_head_copy(const struct http_head *head, struct arena *arena);

bool http_method_is_idempotent(struct slice method);

/* Never NULL. */
const char *http_status_reason(unsigned status);

static inline bool http_status_has_body(unsigned status)
{
    return status >= 200 && status != 204 && status != 304;
}
