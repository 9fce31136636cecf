#include "http/grpc.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_TIMEOUT_VALUE 99999999

static const struct {
    char letter;
    nanos length;
} units[] = {{'n', 1},      {'u', MICROSECOND}, {'m', MILLISECOND},
             {'S', SECOND}, {'M', MINUTE},      {'H', HOUR}};

bool grpc_has_content_type(const struct http_head *head)
{
    struct slice prefix = SLICE("application/grpc");
    struct slice type = http_head_value(head, "content-type");
    return type.length >= prefix.length &&
           slice_equal_any_case((struct slice){type.data, prefix.length}, prefix) &&
           (type.length == prefix.length || strchr("+;", type.data[prefix.length]));
}

enum grpc_status grpc_status_in(const struct http_head *head)
{
    const struct http_field *field = head ? http_head_find(head, slice_of("grpc-status")) : NULL;
    uint64_t number;
    if (!field)
        return GRPC_NO_STATUS;
    return slice_to_number(field->value, &number) && number <= GRPC_UNAUTHENTICATED
               ? (enum grpc_status)number
               : GRPC_UNKNOWN;
}

void grpc_escape_message(struct slice message, struct text *out)
{
    for (size_t i = 0; i < message.length; i++) {
        char c = message.data[i];
        if ((i == 0 || i == message.length - 1) && (c == ' ' || c == '\t'))
            text_add_string(out, c == ' ' ? "%20" : "%09");
        else
            text_add(out, (struct slice){&c, 1});
    }
}

bool grpc_is_binary_field(struct slice name)
{
    return name.length >= 4 && slice_is_any_case(slice_from(name, name.length - 4), "-bin");
}

/* Padding is optional, and the bits that fill the last digit must be zero. */
bool grpc_is_base64(struct slice value)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int i = 0; i < 2 && value.length > 0 && value.data[value.length - 1] == '='; i++)
        value.length--;
    const char *digit = digits;
    for (size_t i = 0; digit && i < value.length; i++)
        digit = memchr(digits, value.data[i], sizeof digits - 1);
    unsigned spare_bits = value.length * 6 % 8;
    return digit && spare_bits < 6 && (digit - digits) % (1 << spare_bits) == 0;
}

nanos grpc_timeout_parse(struct slice value)
{
    uint64_t number;
    if (value.length < 2 || !slice_to_number((struct slice){value.data, value.length - 1}, &number))
        return FOREVER;
    for (size_t i = 0; i < LENGTH_OF(units); i++) {
        if (value.data[value.length - 1] == units[i].letter &&
            number <= (uint64_t)(366 * DAY / units[i].length))
            return (nanos)number * units[i].length;
    }
    return FOREVER;
}

struct grpc_timeout grpc_timeout_format(nanos timeout)
{
    size_t unit = 0;
    while (unit + 1 < LENGTH_OF(units) && timeout / units[unit].length >= MAX_TIMEOUT_VALUE)
        unit++;
    struct grpc_timeout text;
    snprintf(text.string, sizeof text.string, "%" PRId64 "%c",
             MAX(1, timeout / units[unit].length + (timeout % units[unit].length > 0)),
             units[unit].letter);
    return text;
}
