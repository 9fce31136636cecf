/* Recognising a state file by its first line. It neither creates nor changes anything. */
#pragma once

#include "base/slice.h"

#define STATE_HEADING "evenkeel-state"
#define STATE_VERSION 1

enum state_kind {
    STATE_MISSING,
    STATE_OURS, /* whole or damaged; an empty file too, since replacing it loses nothing */
    STATE_NEWER,
    STATE_FOREIGN,
    STATE_NOT_A_FILE, /* a folder, a device, a FIFO or a socket */
    STATE_UNREADABLE,
};

enum state_kind state_kind_of(struct slice content);

/* These block. The first follows symbolic links, and leaves errno for STATE_UNREADABLE. */
enum state_kind state_kind_at(const char *path);
bool state_file_is_marked(int fd);

/* The rest of a sentence that says why the file must be left alone, or NULL if it need not be. */
const char *state_kind_objection(enum state_kind kind);
