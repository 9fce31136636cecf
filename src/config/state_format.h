/* Recognising a state file. These block, and neither create nor change anything. */
#pragma once

#include "base/file_kind.h"

#define STATE_HEADING "evenkeel-state"
#define STATE_VERSION 1

enum file_kind state_kind_of(struct slice content);
enum file_kind state_kind_at(const char *path);
bool state_file_has_signature(int fd);

/* The rest of a sentence that says why the file must be left alone, or NULL if it need not be. */
const char *state_kind_error(enum file_kind kind);
