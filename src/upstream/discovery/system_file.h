/* Reads /etc/hosts and /etc/resolv.conf. Any thread that may block can call these. */
#pragma once

#include "base/text.h"

/* A file that is missing or forbidden counts as empty, as it does for the system's resolver.
 * Returns false for any other error, such as a lack of descriptors. */
bool system_file_read(const char *path, struct text *out);

/* Returns the next word of a line, or nothing at its end. */
struct slice next_word(struct slice *line);
