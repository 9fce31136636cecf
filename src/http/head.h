/* The head of an HTTP message, in the same form for every version of HTTP. A head does not own its
 * bytes, and is valid only as long as they are. One thread at a time may change a head. */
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
    FIELD_EVENKEEL,            /* X-Evenkeel-*, which only evenkeel may set */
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
    bool is_never_indexed; /* an HPACK flag that a proxy must preserve (RFC 7541, 6.2.3) */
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
    bool is_http2;                       /* the message arrived over HTTP/2 */
    uint8_t never_indexed_pseudo_fields; /* a set of enum http_pseudo_field, in h2/block.h */
    bool is_framing_ambiguous;           /* its connection must not be used again */
    enum http_framing framing;
    uint64_t content_length;
    unsigned kinds; /* the set of the fields' kinds, which avoids most searches */
    ARRAY_OF(struct http_field) fields;
    struct http_fault fault; /* set by whatever finds the head malformed */
};

enum http_field_kind http_field_kind_of(struct slice name);

/* Whether a CGI-style server could take the two names for one. Such servers ignore case and turn
 * `-` into `_`. Some do the same to every character that is not a letter or a digit. */
bool http_names_are_alike(struct slice a, struct slice b);

/* The same for a pattern, in which * stands for any text. */
bool http_name_matches(struct slice pattern, struct slice name);

/* Notes why the head is malformed, and returns false. */
static inline bool http_head_reject(struct http_head *head, const char *rule, struct slice field)
{
    head->fault = (struct http_fault){rule, field};
    return false;
}

/* These return the first matching field, or NULL. */
const struct http_field *http_head_find(const struct http_head *head, struct slice name);
const struct http_field *http_head_find_kind(const struct http_head *head,
                                             enum http_field_kind kind);

bool http_head_repeats_kind(const struct http_head *head, enum http_field_kind kind);

/* Returns the value of the first field with that name, or an empty slice. */
struct slice http_head_value(const struct http_head *head, const char *name);

/* Whether Content-Type names this media type, with or without parameters. */
bool http_head_has_type(const struct http_head *head, const char *type);

void http_head_remove(struct http_head *head, struct slice name);
/* Removes the fields for which http_names_are_alike holds. */
void http_head_remove_alike(struct http_head *head, struct slice name);
/* Removes the fields for which http_name_matches holds, but for Host and Content-Length. */
void http_head_remove_matching(struct http_head *head, struct slice pattern);
void http_head_remove_kinds(struct http_head *head, unsigned kinds);

/* Leaves only the fields that may safely follow a body. */
void http_strip_trailers(struct http_head *trailers);

/* Appends a field. The caller must have reserved space for it. */
static inline void http_head_add(struct http_head *head, struct http_field field)
{
    head->fields.items[head->fields.count++] = field;
    head->kinds |= KIND(field.kind);
}

/* Moves the list of fields into the arena, with space for `extra` more. */
bool http_head_reserve(struct http_head *head, size_t extra, struct arena *arena);

/* Reserves space and appends a field of kind FIELD_OTHER. A failure sets the arena's `failed`. */
void http_head_append(struct http_head *head, const char *name, struct slice value,
                      struct arena *arena);

/* Adds the fields, after those of the defaults whose names they lack. */
bool http_head_add_with_defaults(struct http_head *head, const struct http_field *fields,
                                 size_t count, const struct http_field *defaults,
                                 size_t default_count, struct arena *arena);

/* Like http_head_reserve, but also copies all the bytes that the head points to. */
bool http_head_move_to_arena(struct http_head *head, size_t extra, struct arena *arena);

/* Returns a deep copy in the arena, or NULL. */
struct http_head *http_head_copy(const struct http_head *head, struct arena *arena);

bool http_method_is_idempotent(struct slice method);

/* Returns the reason phrase, or "" for an unlisted status. */
const char *http_status_reason(unsigned status);

static inline void http_head_set_status(struct http_head *head, unsigned status)
{
    head->status = status;
    head->reason = slice_of(http_status_reason(status));
}

static inline bool http_status_has_body(unsigned status)
{
    return status >= 200 && status != 204 && status != 304;
}
