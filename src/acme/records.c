#include "acme/records.h"

#include <ctype.h>
#include <stdio.h>

#include "acme/keys.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "config/acme_format.h"

#define PEM_BEGIN "-----BEGIN "

enum field_type {
    FIELD_TIME, /* this and the next are nanos, written in milliseconds */
    FIELD_WAIT,
    FIELD_HASH,
    FIELD_CHALLENGE,
    FIELD_CHALLENGES,
    FIELD_STRING,
};

struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    size_t size;
};

/* clang-format off */
#define FIELD(member, type) {#member, type, offsetof(OWNER, member), sizeof((OWNER *)0)->member}

#define OWNER struct acme_progress
static const struct field progress_fields[] = {
    FIELD(error, FIELD_STRING),
    FIELD(since, FIELD_TIME),
    FIELD(wait, FIELD_WAIT),
    FIELD(retry_after, FIELD_WAIT),
    FIELD(outage_delay, FIELD_WAIT),
    FIELD(refusal_delay, FIELD_WAIT),
    FIELD(crash_delay, FIELD_WAIT),
    FIELD(settings, FIELD_HASH),
    FIELD(failed_challenges, FIELD_CHALLENGES),
    FIELD(next_challenge, FIELD_CHALLENGE),
    FIELD(order.url, FIELD_STRING),
    FIELD(order.placed_at, FIELD_TIME),
    FIELD(order.challenge.type, FIELD_CHALLENGE),
    FIELD(order.challenge.name, FIELD_STRING),
    FIELD(order.challenge.key_authorization, FIELD_STRING),
    {0},
};
#undef OWNER

#define OWNER struct acme_certificate
static const struct field certificate_fields[] = {
    FIELD(authority, FIELD_HASH),
    FIELD(obtained_at, FIELD_TIME),
    FIELD(life_left, FIELD_WAIT),
    FIELD(challenge, FIELD_CHALLENGE),
    {0},
};
#undef OWNER
/* clang-format on */

bool acme_is_token(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!isalnum((unsigned char)text.data[i]) && !is_one_of(text.data[i], "-_"))
            return false;
    }
    return text.length > 0 && text.length < ACME_TOKEN_SIZE;
}

bool acme_is_url(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!isgraph((unsigned char)text.data[i]))
            return false;
    }
    return text.length < ACME_URL_SIZE &&
           (slice_starts_with(text, "https://") || slice_starts_with(text, "http://"));
}

void acme_progress_set_error(struct acme_progress *progress, struct slice error)
{
    struct text safe = {0};
    /* The file's reader also ends a line at Unicode's separators. */
    for (struct slice rest = {error.data, MIN(error.length, 2 * sizeof progress->error)};
         rest.length > 0;) {
        text_add_printable(&safe, text_file_take_line(&rest));
        text_add_string(&safe, rest.length > 0 ? " " : "");
    }
    struct slice kept = safe.failed ? slice_of("out of memory") : text_slice(&safe);
    bool is_cut = kept.length >= sizeof progress->error;
    kept.length = is_cut ? sizeof progress->error - sizeof "..." : kept.length;
    while (!utf8_is_valid(kept))
        kept.length--;
    snprintf(progress->error, sizeof progress->error, "%.*s%s", SLICE_ARGS(kept),
             is_cut ? "..." : "");
    text_free(&safe);
}

static void write_fields(const struct field *fields, const void *record, struct text *out)
{
    text_add_string(out, ACME_HEADING "\n");
    for (const struct field *field = fields; field->name; field++) {
        const void *value = (const char *)record + field->offset;
        text_printf(out, "%s ", field->name);
        if (field->type == FIELD_STRING)
            text_add_string(out, value);
        else if (field->type == FIELD_HASH)
            text_add_number(out, *(const uint64_t *)value, 16, 16);
        else if (field->type == FIELD_CHALLENGE)
            text_add_string(out, acme_challenge_name(*(const enum acme_challenge_type *)value));
        else if (field->type == FIELD_CHALLENGES)
            text_add_number(out, *(const unsigned *)value, 10, 0);
        else
            text_add_number(out, MAX(0, *(const nanos *)value) / MILLISECOND, 10, 0);
        text_add_string(out, "\n");
    }
}

static uint64_t hash_from(struct slice digits)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < digits.length; i++)
        hash = hash << 4 | (hex_digit_value(digits.data[i]) & 0xf);
    return hash;
}

static enum acme_challenge_type challenge_from(struct slice name)
{
    return slice_is(name, acme_challenge_name(ACME_HTTP_01))       ? ACME_HTTP_01
           : slice_is(name, acme_challenge_name(ACME_TLS_ALPN_01)) ? ACME_TLS_ALPN_01
                                                                   : ACME_NO_CHALLENGE;
}

static void read_value(const struct field *field, struct slice text, void *value)
{
    uint64_t number;
    uint64_t most = field->type == FIELD_TIME ? ACME_LATEST_TIME : ACME_LONGEST_WAIT;
    if (field->type == FIELD_STRING) {
        if (text.length < field->size && utf8_is_printable(text))
            snprintf(value, field->size, "%.*s", SLICE_ARGS(text));
    } else if (field->type == FIELD_HASH) {
        *(uint64_t *)value = hash_from(text);
    } else if (field->type == FIELD_CHALLENGE) {
        *(enum acme_challenge_type *)value = challenge_from(text);
    } else if (!slice_to_number(text, &number)) {
        return;
    } else if (field->type == FIELD_CHALLENGES) {
        *(unsigned *)value = number & ACME_ALL_CHALLENGES;
    } else {
        *(nanos *)value = (nanos)MIN(number, most / MILLISECOND) * MILLISECOND;
    }
}

/* Adds the lines from the first PEM block on to `pem`, in the form that OpenSSL reads. */
static void read_fields(const struct field *fields, struct slice content, void *record,
                        struct text *pem)
{
    while (content.length > 0) {
        struct slice line = text_file_trim(text_file_take_line(&content));
        if (line.length > 0 && (pem->length > 0 || slice_starts_with(line, PEM_BEGIN))) {
            text_add(pem, line);
            text_add_string(pem, "\n");
            continue;
        }
        struct slice name = slice_split(&line, ' ');
        for (const struct field *field = fields; field->name; field++) {
            if (slice_is(name, field->name))
                read_value(field, line, (char *)record + field->offset);
        }
    }
}

void acme_progress_write(const struct acme_progress *progress, struct text *out)
{
    write_fields(progress_fields, progress, out);
    text_add_string(out, progress->order.key);
}

void acme_progress_read(struct slice content, struct acme_progress *progress)
{
    struct acme_order *order = &progress->order;
    struct text pem = {0};
    *progress = (struct acme_progress){0};
    read_fields(progress_fields, content, progress, &pem);
    EVP_PKEY *key =
        pem.length > 0 && pem.length < sizeof order->key ? acme_key_read(text_slice(&pem)) : NULL;
    if (key && acme_is_url(slice_of(order->url)))
        snprintf(order->key, sizeof order->key, "%s", text_string(&pem));
    else
        *order = (struct acme_order){0};
    EVP_PKEY_free(key);
    text_free(&pem);
}

EVP_PKEY *acme_account_read(struct slice content)
{
    struct text pem = {0};
    read_fields(&(struct field){0}, content, NULL, &pem);
    EVP_PKEY *key = acme_key_read(text_slice(&pem));
    text_free(&pem);
    return key;
}

bool acme_certificate_write(const struct acme_certificate *certificate, struct text *out)
{
    write_fields(certificate_fields, certificate, out);
    return acme_credential_write(&certificate->credential, out);
}

const char *acme_certificate_read(struct slice content, struct acme_certificate *certificate)
{
    struct text pem = {0};
    *certificate = (struct acme_certificate){0};
    read_fields(certificate_fields, content, certificate, &pem);
    const char *fault =
        acme_credential_read(&certificate->credential, text_slice(&pem), text_slice(&pem));
    if (fault)
        credential_finish(&certificate->credential);
    text_free(&pem);
    return fault;
}
