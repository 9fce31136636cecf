/* Finds out what a program that cannot start prints. For a task, since it blocks. */
#pragma once

#include "base/text.h"

/* Runs "PROGRAM --version". If that fails, appends what it printed, without the values of the
 * environment. */
void program_error_add(const char *program, struct text *out);
