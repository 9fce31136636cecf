#include "config/log_fields.h"

#define KIND_OF_ROW(identifier, object, key, type) {object key, SLICE(",\"" key "\":"), type},
#define KIND_OF_TEXT(name) KIND_OF_ROW(name, "", #name, LOG_TEXT)

const struct log_field_kind log_fields[LOG_FIELD_COUNT] = {LOG_FIELDS(KIND_OF_ROW, KIND_OF_TEXT)};

enum log_field log_field_find(struct slice name)
{
    enum log_field field = 0;
    while (field < LOG_FIELD_COUNT && !slice_is(name, log_fields[field].name))
        field++;
    return field;
}
