/* PEM files beyond those that a setting names one by one. For the thread that loads the
 * configuration. */
#pragma once

#include "config/setting.h"

/* Like pem_file_type, but a folder or a glob is only marked `is_search`, and not read. */
extern const struct value_type pem_search_type;

/* Like pem_file_type, but the file may be larger, and DER is kept as it is. */
extern const struct value_type crl_file_type;

/* Reads the file at `path`, which must last as long as the configuration. An error is reported at
 * `node`. */
struct pem_file pem_file_read(struct reader *reader, const struct node *node, const char *path);
struct pem_file crl_file_read(struct reader *reader, const struct node *node, const char *path);
