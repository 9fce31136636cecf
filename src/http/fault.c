#include "http/fault.h"

#include <stdio.h>

#include "base/macros.h"

#define MAX_FIELD_SHOWN 48

struct http_fault_text http_fault_describe(struct http_fault fault)
{
    char name[MAX_FIELD_SHOWN];
    size_t length = MIN(fault.field.length, sizeof name);
    for (size_t i = 0; i < length; i++)
        name[i] =
            fault.field.data[i] >= ' ' && fault.field.data[i] <= '~' ? fault.field.data[i] : '?';
    struct http_fault_text text;
    snprintf(text.string, sizeof text.string, "%.*s%s%s", (int)length, name, length > 0 ? ": " : "",
             fault.rule ? fault.rule : "it breaks a rule of HTTP");
    return text;
}
