/* Recognises a state file by its heading, and never creates or changes a file. Any thread may call
 * these functions, but those that take a path or a descriptor block on the disk. */
#pragma once

#include "base/file_kind.h"

#define STATE_HEADING "evenkeel-state"
#define STATE_VERSION 2

/* The version of the format that has a single block. An upgrade hands over its state in this
 * version, since nothing is appended to that state. */
#define STATE_VERSION_ONE_BLOCK 1

#define STATE_DIGITS_OF(number) #number
#define STATE_HEADING_OF(version) STATE_HEADING " " STATE_DIGITS_OF(version)

enum file_kind state_kind_of(struct slice content);
enum file_kind state_kind_at(const char *path);
bool state_file_has_signature(int fd);

/* Why a file of this kind must not be overwritten, worded to follow the file's name. NULL if the
 * file may be written. */
const char *state_kind_error(enum file_kind kind);
