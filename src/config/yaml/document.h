/* Reads a configuration file and the files that it includes into one tree. One thread at a time. */
#pragma once

#include "config/yaml/tree.h"

struct document {
    struct source source;
    struct problems problems;
    struct tree tree;
};

/* `document` must be zeroed, except for `problems.is_redacted`. Returns false if the file is too
 * broken to read settings from. The caller closes the document in either case. */
bool document_open(struct document *document, const char *path, struct text *messages);

/* Adds the errors and warnings to `messages`, and frees the document. */
void document_close(struct document *document, struct text *messages);

void report_file_error(struct text *messages, const char *path, const char *message);
