/* Reading /etc/hosts and /etc/resolv.conf. */
#pragma once

#include "base/text.h"

/* A file that is missing or forbidden counts as empty, as it does for the system's resolver. False
 * for a fault that may pass, such as a lack of descriptors. */
bool system_file_read(const char *path, struct text *out);

/* Returns the next word of a line, or nothing at its end. */
struct slice next_word(struct slice *line);
