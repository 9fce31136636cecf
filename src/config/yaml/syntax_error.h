/* Reports a libyaml syntax error. libyaml says only what it expected, so this module looks at the
 * line to suggest a fix. One thread at a time. */
#pragma once

#include <yaml.h>

#include "config/problems.h"

void report_syntax_error(struct problems *problems, const struct source *source,
                         const yaml_parser_t *parser);
