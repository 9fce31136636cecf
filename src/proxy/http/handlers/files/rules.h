/* What the handlers that send files share: which files are off limits, and how a lookup that found
 * nothing ends a request. Compiling is for the control thread, and the rest for workers. */
#pragma once

#include "proxy/files/lookup.h"
#include "proxy/http/pipeline.h"

/* Copies a list into the pipeline's memory. */
file_name_list file_names_copy(struct pipeline_builder *builder, const file_name_list *names);

/* Whether the name may be a script's, or leads through one as index.php/users does. `endings` are
 * the listener's. */
bool is_script(const file_name_list *endings, struct slice name);

/* Whether the lookup found a file that may be sent. A symlink does not make a script public. */
bool may_send(const file_name_list *script_endings, const struct file_lookup *lookup);

/* Returns the reason for which this answer must end the request, or NOT_ENDED. It tells the
 * operator of any answer that points to a fault in the setup. */
enum end_reason report_lookup(struct exchange *exchange, const struct file_lookup *lookup);

/* Logs that a file cannot be read, and returns the reason with which the request ends. */
enum end_reason report_read_error(struct exchange *exchange, const struct file_lookup *lookup,
                                  int error);
