/* The access log's template, compiled. Compiling decides from the literal text alone how each value
 * is masked and escaped; observe/log_line.h then writes lines. The result is immutable. */
#pragma once

#include "config/config.h"
#include "config/log_fields.h"
#include "route/template.h"

enum log_escaping {
    LOG_IN_TEXT,        /* as \xhh */
    LOG_IN_JSON_STRING, /* between the template's own quotes */
    LOG_AS_JSON_VALUE,  /* as a whole string, number or null */
};

struct log_part {
    struct slice before; /* the literal text since the previous value */
    struct value value;
    enum log_field field;   /* LOG_FIELD_NONE unless the log's entry holds the value */
    struct slice if_absent; /* ready to be written */
    enum masking masking;   /* of a header, a cookie, a parameter or a group */
    enum log_escaping escaping;
    bool is_only_quoted; /* no byte needs an escape but those that do between double quotes */
    bool is_plain[256];  /* the bytes that need no escape here */
};

struct log_template {
    ARRAY_OF(struct log_part) parts;
    struct slice ending; /* the last literal text, with the line feed */
    unsigned values;     /* the set of the kinds of its values */
    parameter_names hidden_names;
};

/* The result points into `config`. It is NULL if memory ran out, or with the end of a sentence
 * about the template in `problem`. */
const struct log_template *log_template_compile(const struct access_log_config *config,
                                                struct arena *arena, struct text *problem);
