/* libyaml says what it expected, but never the cure. This works the cure out from the line. */
#pragma once

#include <yaml.h>

#include "config/problems.h"

void report_syntax_error(struct problems *problems, const struct source *source,
                         const yaml_parser_t *parser);
