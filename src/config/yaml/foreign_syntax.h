/* Recognises the variables of nginx and HAProxy in a value, and gives evenkeel's spelling of them.
 * One thread at a time may use a list of problems. */
#pragma once

#include "config/problems.h"

#define NGINX_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Warns of the first few such variables in a value, as it stands in the file. */
void warn_of_foreign_syntax(struct problems *problems, struct position position, struct slice text);

/* The same for the access log's template. It also offers the whole template, translated. */
void warn_of_foreign_log_format(struct problems *problems, struct position position,
                                struct slice text);

/* Adds evenkeel's spelling of the nginx variable with this name. False if the name is unknown. */
bool spell_nginx_variable(struct slice name, struct text *out);
bool spell_nginx_log_variable(struct slice name, struct text *out);
