#include "cache/forwarded.h"

#include <ctype.h>

#include "http/url.h"

#define KEYED_KINDS                                                                           \
    (KIND(FIELD_FORWARDED_PROTO) | KIND(FIELD_FORWARDED_HOST) | KIND(FIELD_FORWARDED_OTHER) | \
     KIND(FIELD_EVENKEEL))

static bool is_keyed(const struct http_field *field)
{
    return (KIND(field->kind) & KEYED_KINDS) && !slice_is_any_case(field->name, "X-Real-IP");
}

struct parameter {
    struct slice name;
    struct slice value; /* without its quotes */
};

/* Callers split at every comma and semicolon, even within quotes, as careless origins do. An
 * unmatched quote stays in the value, so that value is never taken to be harmless. */
static struct parameter parameter_of(struct slice text)
{
    struct slice value = slice_trim(text);
    struct slice name = slice_split(&value, '=');
    if (value.length >= 2 && value.data[0] == '"' && value.data[value.length - 1] == '"')
        value = (struct slice){value.data + 1, value.length - 2};
    return (struct parameter){name, value};
}

/* Whether the parameter is `for` and has only the characters of a node (RFC 7239, section 6). */
static bool is_client_address(struct parameter parameter)
{
    for (size_t i = 0; i < parameter.value.length; i++) {
        char c = parameter.value.data[i];
        if (!isalnum((unsigned char)c) && !is_one_of(c, ".:_-[]"))
            return false;
    }
    return parameter.value.length > 0 && slice_is_any_case(parameter.name, "for");
}

/* Some origins ignore X-Forwarded-Proto once they see Forwarded, and then take the scheme for http
 * unless the element names it. */
static bool element_repeats_url(struct slice element, struct slice scheme, struct slice host)
{
    bool has_scheme = slice_is(scheme, "http");
    do {
        struct parameter each = parameter_of(slice_split(&element, ';'));
        if (slice_is_any_case(each.name, "proto") && slice_equal(each.value, scheme))
            has_scheme = true;
        else if (!is_client_address(each) &&
                 !(slice_is_any_case(each.name, "host") && slice_equal(each.value, host)))
            return false;
    } while (element.length > 0);
    return has_scheme;
}

static bool forwarded_repeats_url(struct slice value, struct slice scheme, struct slice host)
{
    do {
        if (!element_repeats_url(slice_split(&value, ','), scheme, host))
            return false;
    } while (value.length > 0);
    return true;
}

static struct slice port_of(struct slice scheme, struct slice host)
{
    size_t name_length = http_host_name(host).length;
    if (name_length < host.length)
        return slice_from(host, name_length + 1);
    return slice_of(slice_is(scheme, "https") ? "443" : "80");
}

/* Edits copy the list of fields but not their bytes, so a value's address shows who set it. */
static bool is_from_an_edit(const struct http_field *field, const struct http_head *unedited)
{
    ARRAY_EACH (other, unedited->fields) {
        if (other->value.data == field->value.data)
            return false;
    }
    return true;
}

/* A repeated field affects the key even if both values are equal, since origins join the two. */
bool forwarded_affects_key(const struct http_head *request, const struct http_head *unedited,
                           struct slice scheme, struct slice host)
{
    unsigned protos = 0;
    unsigned hosts = 0;
    unsigned ports = 0;
    bool has_forwarded = false;
    bool is_url_edited = false;
    ARRAY_EACH (field, request->fields) {
        if (!(KIND(field->kind) & (KEYED_KINDS | KIND(FIELD_HOST))))
            continue;
        bool is_harmless = true;
        if (request != unedited && is_from_an_edit(field, unedited)) {
            is_url_edited = true;
        } else if (field->kind == FIELD_FORWARDED_PROTO) {
            is_harmless = ++protos == 1 && slice_equal(field->value, scheme);
        } else if (field->kind == FIELD_FORWARDED_HOST) {
            is_harmless = ++hosts == 1 && slice_equal(field->value, host);
        } else if (slice_is_any_case(field->name, "X-Forwarded-Port")) {
            is_harmless = ++ports == 1 && slice_equal(field->value, port_of(scheme, host));
        } else if (slice_is_any_case(field->name, "Forwarded")) {
            has_forwarded = true;
            is_harmless = forwarded_repeats_url(field->value, scheme, host);
        } else {
            is_harmless = field->kind == FIELD_HOST || !is_keyed(field);
        }
        if (!is_harmless)
            return true;
    }
    /* Where edits change or remove the scheme or host, X-Forwarded-Port and Forwarded tell the
     * origin something that other requests do not, even if they only repeat the URL. */
    return (ports > 0 || has_forwarded) && (is_url_edited || protos == 0 || hosts == 0);
}

/* The separators stay, since an origin may read only the first element or only the last. */
static void describe_without_clients(struct slice value, struct text *out)
{
    while (value.length > 0) {
        struct slice part = {value.data, slice_length_before(value, ",;")};
        text_add(out, is_client_address(parameter_of(part)) ? slice_of("\r") : part);
        value = slice_from(value, part.length);
        struct slice separator = {value.data, MIN(1, value.length)};
        text_add(out, separator);
        value = slice_from(value, separator.length);
    }
}

void forwarded_describe(const struct http_head *request, struct text *out)
{
    ARRAY_EACH (field, request->fields) {
        if (!is_keyed(field))
            continue;
        size_t start = out->length;
        text_add(out, field->name);
        for (size_t i = start; i < out->length; i++)
            out->data[i] = (char)tolower((unsigned char)out->data[i]);
        text_add_string(out, ":");
        if (slice_is_any_case(field->name, "Forwarded"))
            describe_without_clients(field->value, out);
        else
            text_add(out, field->value);
        text_add_string(out, "\n");
    }
}
