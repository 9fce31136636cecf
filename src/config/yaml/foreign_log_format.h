/* Translates a log format of nginx or HAProxy that was pasted into the access log's template. */
#pragma once

#include "config/problems.h"

/* Warns if the text, as it stands in the file, is such a format, and offers its translation. */
void warn_of_foreign_log_format(struct problems *problems, struct position position,
                                struct slice text);

/* Like spell_nginx_variable, for a log's template. */
bool spell_nginx_log_variable(struct slice name, struct text *out);
