/* Recognising a state file. These block, and neither create nor change anything. */
#pragma once

#include "base/file_kind.h"

#define STATE_HEADING "evenkeel-state"
#define STATE_VERSION 2

/* A state of this version is one block. An upgrade passes that, since it never appends. */
#define STATE_VERSION_ONE_BLOCK 1

#define STATE_DIGITS_OF(number) #number
#define STATE_HEADING_OF(version) STATE_HEADING " " STATE_DIGITS_OF(version)

enum file_kind state_kind_of(struct slice content);
enum file_kind state_kind_at(const char *path);
bool state_file_has_signature(int fd);

/* The rest of a sentence that says why the file must be left alone, or NULL if it need not be. */
const char *state_kind_error(enum file_kind kind);
