/* A configuration file and those that it includes, as one tree. */
#pragma once

#include "config/yaml/tree.h"

struct document {
    struct source source;
    struct problems problems;
    struct tree tree;
};

/* `document` is zeroed, but for `problems.is_redacted`. False if it is too broken to read settings
 * from. Either way, close it. */
bool document_open(struct document *document, const char *path, struct text *messages);

/* Adds the errors and warnings to `messages`. */
void document_close(struct document *document, struct text *messages);

void report_file_error(struct text *messages, const char *path, const char *message);
