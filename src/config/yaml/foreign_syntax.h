/* Recognises the variables of nginx and HAProxy in a value, and gives evenkeel's spelling of them.
 * One thread at a time may use a list of problems. */
#pragma once

#include "config/problems.h"

#define ASCII_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NGINX_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Warns of the first few such variables in a value, as it stands in the file. */
void warn_of_foreign_syntax(struct problems *problems, struct position position, struct slice text);

/* Warns of one variable. `spelling` is empty if no value stands for it. */
void report_foreign_variable(struct problems *problems, struct position position,
                             struct slice written, const struct text *spelling);

/* Adds evenkeel's spelling of the nginx variable with this name. False if the name is unknown. */
bool spell_nginx_variable(struct slice name, struct text *out);

/* These read what follows HAProxy's "%[" and "%", and add its spelling if it has one. They return
 * whether it is such a variable. */
bool read_haproxy_fetch(struct slice *rest, struct text *spelling);
bool read_haproxy_alias(struct slice *rest, struct text *spelling);
